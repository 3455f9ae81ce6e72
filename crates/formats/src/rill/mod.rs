use crate::Settings;
use crate::front::{Front, Remarks};

pub fn read(_settings: &Settings, _remarks: &mut Remarks) -> Option<Box<dyn Front>> {
    None
}
