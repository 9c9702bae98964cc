//! What is on disk: power cuts, damaged files, a full or stalled disk, and the data of earlier versions.

mod client;
mod cuts;
mod disk;
mod earlier;
mod follower;
mod founder;
mod replica;
mod rig;
mod stall;
mod trace;
