//! Lets one process look at a target that it is also writing, where the target cannot be opened twice.

use std::sync::Arc;

use dripstone_engine::Engine;

use crate::{Options, Warehouse};

/// Keeps the target open until it is dropped.
pub struct Share(Arc<dyn Engine>);

impl Warehouse<'_> {
    pub fn share(&self) -> Share {
        Share(Arc::clone(&self.engine))
    }
}

impl Share {
    /// Only for reading: two writers would each trust state that the other has changed.
    pub fn reader<'a>(&self, options: Options<'a>) -> Warehouse<'a> {
        Warehouse::on(Arc::clone(&self.0), Options { access: dripstone_engine::Access::Read, ..options })
    }
}
