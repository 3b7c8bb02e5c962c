//! Gets code ready before a program's launches ask for it.

use std::hash::Hash;
use std::sync::{Arc, Mutex};

use super::{Jit, Source, cache};

/// No more modules than these are loaded on a guess.
const MAX_NOTED: usize = 256;

impl Jit {
    pub(super) fn note(&self, key: &str, entry: &str) {
        let mut asked = self.asked.lock().expect("no holder panics");
        if asked.len() < MAX_NOTED && asked.iter().all(|it| it.0 != key) {
            asked.push((key.into(), entry.into()));
        }
    }

    /// Leaves the next run a list of the code that this one has asked for, and the text of what is unbuilt.
    pub fn note_code(&self, subject: &impl Hash) {
        let asked = self.asked.lock().expect("no holder panics");
        if self.recall(&("code", subject)).as_ref() != Some(&*asked) {
            self.remember(&("code", subject), &*asked);
        }
        let unbuilt = self.unbuilt().clone();
        unbuilt.iter().for_each(|(key, source)| self.remember(&("text", key), &source.text));
    }

    pub fn prepare_as_noted(&self, subject: &impl Hash) {
        let noted: Vec<(String, String)> = self.recall(&("code", subject)).unwrap_or_default();
        for (key, entry) in noted {
            if self.load(&key, &entry).is_none()
                && let Some(text) = self.recall(&("text", &key))
            {
                self.start_in_turn(Source::new(&entry, text), 0);
            }
        }
    }

    /// Assembles generic code on the spare cores, since a first run would otherwise wait for one kernel
    /// after another. It goes only into the cache: a run that finds specialised code has no use for it.
    pub fn assemble_ahead(&self, texts: impl Iterator<Item = &'static str>) {
        let mut texts = Vec::from_iter(texts.filter(|_| self.cache.keeps_anything()));
        // They are taken from the end. The longest go first, as a launch would wait longest for them.
        texts.sort_by_key(|text| text.len());
        let threads = self.spare_cores().min(texts.len());
        let texts = Arc::new(Mutex::new(texts));
        for _ in 0..threads {
            let (jit, texts) = (self.clone(), texts.clone());
            let next = move || texts.lock().expect("no holder panics").pop();
            self.in_background(move || std::iter::from_fn(next).for_each(|it| jit.stock(it)));
        }
    }

    /// A launch that needs the code meanwhile waits for the lock. It also reports any error.
    fn stock(&self, text: &str) {
        let key = cache::key(&[&self.identity, text]);
        if !self.cache.has(&key) {
            let _ = self.assemble(&key, text);
        }
    }
}
