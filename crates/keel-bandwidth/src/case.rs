//! What can be measured.

use std::fmt;

use keel_core::{Error, Result};
use serde::{Deserialize, Serialize};

use self::Memory::{Device, Ordinary, Pinned};

/// Where one side of a copy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Memory {
    Ordinary,
    Pinned,
    Device,
    /// Of the other device with this index.
    Peer(usize),
}

/// Who copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    /// The driver alone, as with `cudaMemcpy`.
    Driver,
    /// Keel's own copy, which stages ordinary memory.
    Keel,
    Kernel,
    Cpu,
}

/// One direction of a case.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leg {
    pub from: Memory,
    pub to: Memory,
    pub engine: Engine,
}

const PEER: Memory = Memory::Peer(0);

macro_rules! cases {
    ($($case:ident $name:literal $meaning:literal [$($from:ident $to:ident $engine:ident),*];)+) => {
        /// A kind of copy. Its name is how options and reports spell it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Case {
            $(#[doc = concat!("`", $name, "`: ", $meaning, ".")] #[serde(rename = $name)] $case,)+
        }

        impl Case {
            /// Every case, in the order of reports.
            pub const ALL: &[Self] = &[$(Self::$case),+];

            /// Such as `h2d.pinned`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$case => $name,)+ }
            }

            /// What it measures.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$case => $meaning,)+ }
            }

            /// The copies that run at once, with the peer that has this index.
            pub(crate) fn legs(self, peer: usize) -> Vec<Leg> {
                let which = |memory| if memory == PEER { Memory::Peer(peer) } else { memory };
                let leg = |from, to, engine| Leg { from: which(from), to: which(to), engine };
                match self { $(Self::$case => vec![$(leg($from, $to, Engine::$engine)),*],)+ }
            }
        }
    };
}

cases! {
    UploadPinned "h2d.pinned" "host to device, pinned memory, copy engine" [Pinned Device Driver];
    DownloadPinned "d2h.pinned" "device to host, pinned memory, copy engine" [Device Pinned Driver];
    BothPinned "both.pinned" "both at once; the sum of the two rates" [Pinned Device Driver, Device Pinned Driver];
    UploadKernel "h2d.kernel" "host to device, pinned memory, read by a kernel" [Pinned Device Kernel];
    DownloadKernel "d2h.kernel" "device to host, pinned memory, written by a kernel" [Device Pinned Kernel];
    UploadOrdinary "h2d.ordinary" "host to device, ordinary memory, as cudaMemcpy does it" [Ordinary Device Driver];
    DownloadOrdinary "d2h.ordinary" "device to host, ordinary memory, as cudaMemcpy does it" [Device Ordinary Driver];
    UploadStaged "h2d.staged" "host to device, ordinary memory, staged by Keel" [Ordinary Device Keel];
    DownloadStaged "d2h.staged" "device to host, ordinary memory, staged by Keel" [Device Ordinary Keel];
    WithinEngine "d2d.engine" "within the device, by the driver" [Device Device Driver];
    WithinKernel "d2d.kernel" "within the device, by a kernel" [Device Device Kernel];
    PeerWrite "peer.write" "to each other GPU" [Device PEER Driver];
    PeerRead "peer.read" "from each other GPU" [PEER Device Driver];
    UploadLatency "h2d.latency" "4 bytes to the device, and a wait for them" [Pinned Device Driver];
    DownloadLatency "d2h.latency" "4 bytes to the host, and a wait for them" [Device Pinned Driver];
    Host "host" "within host memory, by the CPU's threads" [Ordinary Ordinary Cpu];
}

impl Case {
    /// The cases that a comma-separated list names. A part of a name, such as `h2d` or `pinned`,
    /// names all that have it.
    pub fn select(list: &str) -> Result<Vec<Self>> {
        let mut cases = Vec::new();
        for word in list.split(',').map(|word| word.trim().to_lowercase()) {
            let is_named = |case: &&Self| {
                word == "all"
                    || case.name() == word
                    || case.name().split('.').any(|part| part == word)
            };
            let named: Vec<Self> = Self::ALL.iter().filter(is_named).copied().collect();
            if named.is_empty() {
                let names: Vec<_> = Self::ALL.iter().map(|case| case.name()).collect();
                return Err(Error::InvalidArgument(format!(
                    "`{word}` is not a case; the cases are {}",
                    names.join(", ")
                )));
            }
            cases.extend(named);
        }
        cases.sort_unstable();
        cases.dedup();
        Ok(cases)
    }

    /// Whether it measures the time of a tiny copy rather than a rate.
    pub fn is_latency(self) -> bool {
        matches!(self, Self::UploadLatency | Self::DownloadLatency)
    }

    /// Whether it is measured once for each other GPU.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::PeerWrite | Self::PeerRead)
    }

    /// In how many directions at once it crosses the host's link.
    pub(crate) fn link_directions(self) -> usize {
        let is_host = |memory| matches!(memory, Memory::Ordinary | Memory::Pinned);
        self.legs(0).iter().filter(|leg| is_host(leg.from) != is_host(leg.to)).count()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
