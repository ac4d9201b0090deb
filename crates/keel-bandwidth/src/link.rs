//! The GPU's PCIe link and NUMA node, from sysfs.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use keel_core::GpuInfo;
use serde::{Deserialize, Serialize};

/// Gigatransfers a second of each generation, and the share of them that the encoding leaves.
const GENERATIONS: [(f64, f64); 7] = [
    (2.5, 0.8),
    (5.0, 0.8),
    (8.0, 128.0 / 130.0),
    (16.0, 128.0 / 130.0),
    (32.0, 128.0 / 130.0),
    (64.0, 242.0 / 256.0),
    (128.0, 242.0 / 256.0),
];

/// A GPU's PCIe link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Link {
    /// What it ran at under load.
    pub current: Generation,
    /// The most that the GPU can do.
    pub gpu_maximum: Option<Generation>,
    /// The most that its slot can do.
    pub slot_maximum: Option<Generation>,
    /// GB/s in each direction at `current`, before the packets' headers.
    pub theoretical_gbps: f64,
}

/// A PCIe generation and a number of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    /// From 1 on.
    pub generation: u32,
    /// Lanes.
    pub width: u32,
}

pub(crate) fn sysfs_folder(gpu: &GpuInfo) -> PathBuf {
    Path::new("/sys/bus/pci/devices").join(&gpu.pci_address)
}

fn first_number(path: PathBuf) -> Option<f64> {
    fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
}

/// `None` on a machine without NUMA.
pub(crate) fn numa_node_in(folder: &Path) -> Option<u32> {
    first_number(folder.join("numa_node")).filter(|node| *node >= 0.0).map(|node| node as u32)
}

/// The NUMA node that holds the page at this address.
pub(crate) fn numa_node_of(address: *const u8) -> Option<u32> {
    const MPOL_F_NODE_AND_ADDR: libc::c_ulong = 3;
    let mut node: libc::c_int = -1;
    // SAFETY: the call writes one int, takes no node mask, and only looks the address up.
    let status = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut node,
            0usize,
            0usize,
            address,
            MPOL_F_NODE_AND_ADDR,
        )
    };
    u32::try_from(node).ok().filter(|_| status == 0)
}

impl Link {
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        let current = Generation::read(folder, "current")?;
        let (transfers, payload) = GENERATIONS[current.generation as usize - 1];
        Some(Self {
            current,
            gpu_maximum: Generation::read(folder, "max"),
            slot_maximum: Generation::read(&folder.join(".."), "max"),
            theoretical_gbps: transfers * payload * f64::from(current.width) / 8.0,
        })
    }

    pub(crate) fn faster(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).max_by(|a, b| a.theoretical_gbps.total_cmp(&b.theoretical_gbps))
    }

    /// Why the link is slower than the GPU could be, if it is.
    pub(crate) fn shortfall(&self) -> Option<String> {
        let (current, gpu) = (self.current, self.gpu_maximum?);
        let slot = self.slot_maximum.unwrap_or(gpu);
        let possible = Generation {
            generation: gpu.generation.min(slot.generation),
            width: gpu.width.min(slot.width),
        };
        if current.generation < possible.generation || current.width < possible.width {
            Some(format!(
                "the link trained to {current}, below its maximum of {possible}; check the slot, riser and firmware"
            ))
        } else {
            (possible != gpu).then(|| format!("the slot allows {slot}, less than the GPU's {gpu}"))
        }
    }
}

impl Generation {
    fn read(folder: &Path, which: &str) -> Option<Self> {
        let speed = first_number(folder.join(format!("{which}_link_speed")))?;
        let generation =
            GENERATIONS.iter().position(|(transfers, _)| *transfers == speed)? as u32 + 1;
        let width = first_number(folder.join(format!("{which}_link_width")))? as u32;
        // Virtual devices report 0 or all bits set.
        (1..=32).contains(&width).then_some(Self { generation, width })
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PCIe {} x{}", self.generation, self.width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link([current, gpu, slot]: [(&str, u32); 3]) -> Option<Link> {
        let port = tempfile::tempdir().unwrap();
        let device = port.path().join("0000:01:00.0");
        fs::create_dir(&device).unwrap();
        for (folder, which, (speed, width)) in
            [(&*device, "current", current), (&device, "max", gpu), (port.path(), "max", slot)]
        {
            fs::write(folder.join(format!("{which}_link_speed")), format!("{speed}\n")).unwrap();
            fs::write(folder.join(format!("{which}_link_width")), format!("{width}\n")).unwrap();
        }
        Link::read(&device)
    }

    #[test]
    fn a_slow_link_is_blamed_on_training_or_on_the_slot() {
        let (gen3, gen5, unknown) = ("8.0 GT/s PCIe", "32.0 GT/s PCIe", ("Unknown", 0));
        let healthy = link([(gen5, 16), (gen5, 16), unknown]).unwrap();
        assert!((healthy.theoretical_gbps - 63.015).abs() < 0.001 && healthy.shortfall().is_none());
        let shortfall = |states| link(states).unwrap().shortfall().unwrap();
        assert!(
            shortfall([(gen5, 8), (gen5, 16), (gen5, 16)])
                .contains("trained to PCIe 5 x8, below its maximum of PCIe 5 x16")
        );
        assert!(
            shortfall([("2.5 GT/s", 16), (gen5, 16), (gen3, 16)])
                .contains("PCIe 1 x16, below its maximum of PCIe 3 x16")
        );
        assert!(
            shortfall([(gen3, 16), (gen5, 16), (gen3, 16)]).contains("the slot allows PCIe 3 x16")
        );
        assert_eq!(link([unknown; 3]), None);
    }
}
