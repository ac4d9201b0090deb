//! The types of include/compat/atmi/atmi.h, which documents them.
#![allow(missing_docs)]

use std::ffi::{c_char, c_int, c_uint, c_ulong};

pub type atmi_status_t = c_int;
pub type atmi_devtype_t = c_int;
pub type atmi_task_handle_t = c_ulong;
pub type atmi_taskgroup_handle_t = c_ulong;

pub(super) const SUCCESS: atmi_status_t = 0;
pub(super) const ERROR: atmi_status_t = 2;

pub(super) const CPU: atmi_devtype_t = 1;
pub(super) const DISCRETE_GPU: atmi_devtype_t = 4;
pub(super) const GPU: atmi_devtype_t = 6;
pub(super) const ALL: atmi_devtype_t = 15;

pub(super) const FINE_GRAINED: c_int = 0;
pub(super) const COARSE_GRAINED: c_int = 1;

pub(super) const DISPATCHED: c_int = 2;
pub(super) const COMPLETED: c_int = 4;
pub(super) const FAILED: c_int = 9999;

#[repr(C)]
pub struct atmi_memory_t {
    pub capacity: c_ulong,
    pub r#type: c_int,
}

#[repr(C)]
pub struct atmi_device_t {
    pub r#type: atmi_devtype_t,
    pub core_count: c_uint,
    pub memory_count: c_uint,
    pub memories: *mut atmi_memory_t,
}

#[repr(C)]
pub struct atmi_machine_t {
    pub device_count_by_type: [c_uint; ALL as usize],
    pub devices_by_type: [*mut atmi_device_t; ALL as usize],
}

#[repr(C)]
pub struct atmi_place_t {
    pub node_id: c_uint,
    pub r#type: atmi_devtype_t,
    pub device_id: c_int,
    pub cu_mask: c_ulong,
}

#[repr(C)]
pub struct atmi_mem_place_t {
    pub node_id: c_uint,
    pub dev_type: atmi_devtype_t,
    pub dev_id: c_int,
    pub mem_id: c_int,
}

#[repr(C)]
pub struct atmi_tprofile_t {
    pub dispatch_time: c_ulong,
    pub ready_time: c_ulong,
    pub start_time: c_ulong,
    pub end_time: c_ulong,
}

#[repr(C)]
pub struct atmi_task_t {
    pub state: c_int,
    pub profile: atmi_tprofile_t,
}

#[repr(C)]
pub struct atmi_cparm_t {
    pub group: atmi_taskgroup_handle_t,
    pub groupable: c_char,
    pub profilable: c_char,
    pub synchronous: c_char,
    pub num_required: c_int,
    pub requires: *mut atmi_task_handle_t,
    pub num_required_groups: c_int,
    pub required_groups: *mut atmi_taskgroup_handle_t,
    pub task_info: *mut atmi_task_t,
}

#[unsafe(no_mangle)]
pub static ATMI_DEFAULT_PLACE: atmi_place_t =
    atmi_place_t { node_id: 0, r#type: GPU, device_id: 0, cu_mask: !0 };
#[unsafe(no_mangle)]
pub static ATMI_DEFAULT_TASKGROUP_HANDLE: atmi_taskgroup_handle_t = 0;
#[unsafe(no_mangle)]
pub static ATMI_NULL_TASK_HANDLE: atmi_task_handle_t = !0;
