//! The two ends of a disk's way from one node to another.

use drover_proto::internal::DiskOrder;
use drover_proto::internal::open_request::Item;
use tonic::Status;

use super::{Inputs, Line, Usher, alloc_id, no_directory};
use crate::threads::blocking;

impl Usher {
    pub(super) async fn send_disk(&self, order: &DiskOrder, line: &Line) -> Result<(), Status> {
        let alloc = alloc_id(&order.predecessor_id)?;
        let mut packer = self.disks.pack(alloc).await?.ok_or_else(|| no_directory(alloc))?;
        loop {
            let piece;
            (packer, piece) = blocking(move || packer.next_piece().map(|piece| (packer, piece))).await?;
            let Some(piece) = piece else { return Ok(()) };
            line.send(Item::Disk(piece)).await?;
        }
    }

    pub(super) async fn receive_disk(&self, order: &DiskOrder, mut inputs: Inputs) -> Result<(), Status> {
        let awaited = self.disks.delivery(alloc_id(&order.heir_id)?, alloc_id(&order.predecessor_id)?);
        let delivery = awaited.ok_or_else(|| Status::failed_precondition("the node is not waiting for that disk"))?;
        while let Ok(room) = delivery.reserve().await {
            tokio::select! {
                input = inputs.next() => room.send(input?),
                () = delivery.closed() => break,
            }
        }
        Ok(())
    }
}
