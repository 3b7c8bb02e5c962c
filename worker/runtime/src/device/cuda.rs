//! Handles of the CUDA driver.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use anyhow::{Result, anyhow};
use cudarc::driver::{DriverError, sys};
use smallvec::SmallVec;

use super::graphs::{Driver, Launch, Role};

pub fn check(status: sys::CUresult) -> Result<()> {
    status.result().map_err(|error: DriverError| {
        let text = error.error_string().map(CStr::to_string_lossy).unwrap_or_default();
        anyhow!("the GPU reports: {text} ({:?})", error.0)
    })
}

/// The value that a driver call writes through its first argument.
///
/// # Safety
/// `call` must be sound, and must set the value if it succeeds.
pub unsafe fn obtain<T>(call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    check(call(value.as_mut_ptr()))?;
    // SAFETY: as the caller promises.
    Ok(unsafe { value.assume_init() })
}

/// A driver handle. Those may be used from any thread whose context is current.
#[derive(Clone, Copy)]
pub struct Handle<T>(pub T);

// SAFETY: the driver is thread-safe, and a handle is never dereferenced here.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

pub type Function = Handle<sys::CUfunction>;
pub type Context = Handle<sys::CUcontext>;

impl Context {
    pub fn enter(self) -> Result<()> {
        // SAFETY: the context is retained for the life of the process.
        check(unsafe { sys::cuCtxSetCurrent(self.0) })
    }
}

pub struct Event(pub Handle<sys::CUevent>);

impl Event {
    pub fn record(stream: sys::CUstream) -> Result<Event> {
        // SAFETY: the call sets the event.
        let event = Event(Handle(unsafe { obtain(|event| sys::cuEventCreate(event, 0)) }?));
        // SAFETY: both handles are live.
        check(unsafe { sys::cuEventRecord(event.0.0, stream) })?;
        Ok(event)
    }

    pub fn has_passed(&self) -> Result<bool> {
        // SAFETY: the event is live.
        match unsafe { sys::cuEventQuery(self.0.0) } {
            sys::CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status).map(|()| true),
        }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        check(unsafe { sys::cuEventSynchronize(self.0.0) })
    }

    pub fn seconds_since(&self, start: &Event) -> Result<f64> {
        // SAFETY: both events are live, and the call sets the time.
        let milliseconds: f32 =
            unsafe { obtain(|time| sys::cuEventElapsedTime(time, start.0.0, self.0.0)) }?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live; the driver keeps it until it has passed.
        unsafe { sys::cuEventDestroy_v2(self.0.0) };
    }
}

pub struct Graph {
    /// The nodes are of this, and stand for those of its instance.
    template: Handle<sys::CUgraph>,
    nodes: Vec<Handle<sys::CUgraphNode>>,
    instance: Handle<sys::CUgraphExec>,
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are live; the driver keeps an instance until it has run.
        unsafe {
            sys::cuGraphExecDestroy(self.instance.0);
            sys::cuGraphDestroy(self.template.0);
        }
    }
}

/// Gives a driver call the launch. The driver copies its words.
fn with_node<T>(launch: &Launch, call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
    let Launch { function, geometry, words, .. } = launch;
    let mut words = SmallVec::<*mut c_void, 64>::from_iter(
        words.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()),
    );
    call(&sys::CUDA_KERNEL_NODE_PARAMS {
        func: *function as sys::CUfunction,
        gridDimX: geometry.grid[0],
        gridDimY: geometry.grid[1],
        gridDimZ: geometry.grid[2],
        blockDimX: geometry.threads,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: geometry.shared_bytes,
        kernelParams: words.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    })
}

fn is_early(launch: &Launch) -> bool {
    launch.role == Role::Delivery { is_early: true }
}

/// The edge to a node that starts early: from `CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC`.
const EARLY: sys::CUgraphEdgeData = sys::CUgraphEdgeData {
    from_port: 1,
    to_port: 0,
    type_: sys::CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8,
    reserved: [0; 5],
};

impl Driver for Handle<sys::CUstream> {
    type Graph = Graph;

    fn launch(&self, launch: &Launch) -> Result<()> {
        let mut early = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let attrs = &raw mut early;
        check(with_node(launch, |it| {
            let config = sys::CUlaunchConfig {
                gridDimX: it.gridDimX,
                gridDimY: it.gridDimY,
                gridDimZ: it.gridDimZ,
                blockDimX: it.blockDimX,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: it.sharedMemBytes,
                hStream: self.0,
                attrs,
                numAttrs: is_early(launch).into(),
            };
            // SAFETY: the words follow the code's convention.
            unsafe { sys::cuLaunchKernelEx(&config, it.func, it.kernelParams, it.extra) }
        }))
    }

    fn make(&self, launches: &[Launch]) -> Result<Graph> {
        // SAFETY: each call sets its value, and the words follow the code's convention.
        unsafe {
            let template = obtain(|graph| sys::cuGraphCreate(graph, 0))?;
            let mut nodes: Vec<sys::CUgraphNode> = Vec::new();
            for launch in launches {
                let before = nodes.last().map_or(std::ptr::null(), std::ptr::from_ref);
                let count = usize::from(!nodes.is_empty() && !is_early(launch));
                let node = with_node(launch, |it| {
                    obtain(|node| sys::cuGraphAddKernelNode_v2(node, template, before, count, it))
                })?;
                if !nodes.is_empty() && is_early(launch) {
                    check(sys::cuGraphAddDependencies_v2(template, before, &node, &EARLY, 1))?;
                }
                nodes.push(node);
            }
            let instance = obtain(|it| sys::cuGraphInstantiateWithFlags(it, template, 0))?;
            let nodes = nodes.into_iter().map(Handle).collect();
            Ok(Graph { template: Handle(template), nodes, instance: Handle(instance) })
        }
    }

    fn change(&self, graph: &Graph, node: usize, launch: &Launch) -> Result<()> {
        // SAFETY: the node is the graph's, and the words follow the code's convention.
        check(with_node(launch, |it| unsafe {
            sys::cuGraphExecKernelNodeSetParams_v2(graph.instance.0, graph.nodes[node].0, it)
        }))
    }

    fn send(&self, graph: &Graph) -> Result<()> {
        // SAFETY: both handles are live.
        check(unsafe { sys::cuGraphLaunch(graph.instance.0, self.0) })
    }
}
