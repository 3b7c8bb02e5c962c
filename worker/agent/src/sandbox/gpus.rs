//! What a sandbox needs of the NVIDIA driver: device files, libraries and one variable.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Clone, Serialize, Deserialize)]
pub enum Gpus {
    None,
    /// By UUID.
    These(Vec<String>),
    /// Those that the scheduler gave this process.
    Allocated,
}

impl Gpus {
    pub fn variable(&self) -> Option<(&'static str, OsString)> {
        match self {
            Gpus::None => None,
            Gpus::These(uuids) => Some((VISIBLE, uuids.join(",").into())),
            Gpus::Allocated => Some((VISIBLE, std::env::var_os(VISIBLE)?)),
        }
    }

    /// Where the driver does not say which file is which GPU, all are passed in, and only the
    /// variable chooses among them.
    pub fn device_files(&self) -> Vec<PathBuf> {
        let own = match self {
            Gpus::None => return Vec::new(),
            Gpus::These(uuids) => own_files(Path::new("/proc/driver/nvidia/gpus"), uuids),
            Gpus::Allocated => None,
        };
        // A container may give the files other numbers than the driver tells.
        let own = own.filter(|files| files.iter().all(|file| file.exists()));
        let is_gpu = |path: &PathBuf| {
            let number = path.to_str().and_then(|path| path.strip_prefix("/dev/nvidia"));
            number.is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let mut files = own.unwrap_or_else(|| entries(Path::new("/dev")).filter(is_gpu).collect());
        files.extend(["/dev/nvidiactl", "/dev/nvidia-uvm"].map(PathBuf::from));
        files
    }

    /// The folders outside the system's own in which the loader finds the driver.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        if matches!(self, Gpus::None) {
            return Vec::new();
        }
        let cache = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout);
        let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
        let cached =
            cache.lines().filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1)));
        let search = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let searched = std::env::split_paths(&search).filter(|path| path.is_absolute());
        let is_driver = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("libcuda.so") || name.starts_with("libnvidia-")
        };
        let libraries =
            cached.chain(searched.flat_map(|folder| entries(&folder))).filter(is_driver);
        let mut folders: Vec<PathBuf> = libraries
            .flat_map(|path| [path.canonicalize().ok(), Some(path)])
            .filter_map(|path| Some(path?.parent()?.to_owned()))
            .filter(|folder| !super::SYSTEM.iter().any(|system| folder.starts_with(system)))
            .collect();
        folders.sort();
        folders.dedup();
        folders
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn own_files(driver: &Path, uuids: &[String]) -> Option<Vec<PathBuf>> {
    let describe = |gpu: PathBuf| fs::read_to_string(gpu.join("information")).ok();
    let descriptions: Vec<String> = entries(driver).filter_map(describe).collect();
    let file = |uuid: &String| {
        let description = descriptions.iter().find(|text| text.contains(uuid.as_str()))?;
        let minor = description.lines().find_map(|line| line.strip_prefix("Device Minor:"))?;
        Some(PathBuf::from(format!("/dev/nvidia{}", minor.trim())))
    };
    uuids.iter().map(file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gets_the_device_files_of_its_own_gpus() {
        let driver = tempfile::tempdir().unwrap();
        for (bus, uuid, minor) in [("0000:19:00.0", "GPU-aaaa", 3), ("0000:3b:00.0", "GPU-bbbb", 0)]
        {
            fs::create_dir(driver.path().join(bus)).unwrap();
            let text =
                format!("Model: \t\t NVIDIA H100\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n");
            fs::write(driver.path().join(bus).join("information"), text).unwrap();
        }
        assert_eq!(
            own_files(driver.path(), &["GPU-aaaa".into()]),
            Some(vec!["/dev/nvidia3".into()])
        );
        assert_eq!(own_files(driver.path(), &["GPU-aaaa".into(), "GPU-cccc".into()]), None);
    }
}
