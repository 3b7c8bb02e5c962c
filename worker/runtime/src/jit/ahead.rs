//! Assembles a program's generic code on the spare cores, before its launches ask for it.
//!
//! A first run would otherwise wait for one kernel after another. The code goes only into the cache,
//! since a run that finds specialised code there has no use for it.

use std::sync::{Arc, Mutex};

use super::{Jit, cache};

impl Jit {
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
        let _lock = (!self.cache.has(&key)).then(|| self.cache.lock(&key));
        if !self.cache.has(&key)
            && let Ok(binary) = self.loader.assemble(text, None)
        {
            self.cache.put(&key, &binary);
        }
    }
}
