//! The container that owns an allocation's network namespace, since Docker's containers can join no other kind.
//!
//! Its image is made here, so that bridge networking needs no registry: one program, which does nothing for ever.

use std::collections::HashMap;
use std::io;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::CreateImageOptions;
use drover_model::{AllocId, NodeId};
use futures_util::TryStreamExt;

use super::api::{self, ALLOC_LABEL, NODE_LABEL, found};

/// A change to the program takes a new tag.
const IMAGE: &str = "drover.invalid/holder:1";
const PROGRAM: &str = "hold";
const NOBODY: &str = "65534:65534";

/// ELF's number for the machine, and the instructions.
#[cfg(target_arch = "x86_64")]
const CODE: (u16, &[&[u8]]) = (
    62,
    &[
        &[0xb8, 34, 0, 0, 0], // mov eax, SYS_pause
        &[0x0f, 0x05],        // syscall
        &[0xeb, 0xf7],        // jmp to the start
    ],
);
#[cfg(target_arch = "aarch64")]
const CODE: (u16, &[&[u8]]) = (
    183,
    &[
        &0xd280_0000_u32.to_le_bytes(), // mov x0, 0
        &0xd280_0001_u32.to_le_bytes(), // mov x1, 0
        &0xd280_0002_u32.to_le_bytes(), // mov x2, 0
        &0xd280_0003_u32.to_le_bytes(), // mov x3, 0
        &0xd280_0928_u32.to_le_bytes(), // mov x8, SYS_ppoll
        &0xd400_0001_u32.to_le_bytes(), // svc 0
        &0x17ff_fffa_u32.to_le_bytes(), // b to the start
    ],
);

pub(super) fn name(alloc: AllocId) -> String {
    // No task's container has this name, since theirs have a dash before the ID.
    format!("network_{alloc}")
}

/// Makes sure that it runs, and returns its ID and its process.
pub(super) async fn start(
    docker: &Docker,
    node: NodeId,
    alloc: AllocId,
    hostname: Option<&str>,
) -> Result<(String, u32), Error> {
    let name = name(alloc);
    if let Some(running) = running(docker, &name).await? {
        return Ok(running);
    }
    let body = ContainerCreateBody {
        image: Some(image(docker).await?),
        cmd: Some(vec![format!("/{PROGRAM}")]),
        hostname: hostname.map(String::from),
        user: Some(NOBODY.into()),
        // As its namespace's first process, it is deaf to any other.
        stop_signal: Some("SIGKILL".into()),
        labels: Some(HashMap::from([(NODE_LABEL.into(), node.to_string()), (ALLOC_LABEL.into(), alloc.to_string())])),
        host_config: Some(HostConfig {
            network_mode: Some("none".into()),
            cap_drop: Some(vec!["ALL".into()]),
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..Default::default()
        }),
        ..Default::default()
    };
    let id = api::create(docker, &name, &body).await?;
    docker.start_container(&id, None).await?;
    running(docker, &id).await?.ok_or_else(|| io::Error::other("it ended at once").into())
}

async fn running(docker: &Docker, container: &str) -> Result<Option<(String, u32)>, Error> {
    let container = found(docker.inspect_container(container, None).await)?;
    Ok(container.and_then(|found| Some((found.id?, found.state?.pid?.try_into().ok().filter(|&pid| pid > 0)?))))
}

async fn image(docker: &Docker) -> Result<String, Error> {
    // Imports that overlap would each leave an image.
    static IMPORTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = IMPORTING.lock().await;
    if found(docker.inspect_image(IMAGE).await)?.is_none() {
        let (program, mut header, mut archive) = (executable(), tar::Header::new_gnu(), tar::Builder::new(Vec::new()));
        header.set_size(program.len() as u64);
        header.set_mode(0o555);
        archive.append_data(&mut header, PROGRAM, program.as_slice())?;
        let options = CreateImageOptions { from_src: Some("-".into()), repo: Some(IMAGE.into()), ..Default::default() };
        let reports = docker.create_image(Some(options), Some(bollard::body_full(archive.into_inner()?.into())), None);
        reports.try_for_each(|_| async { Ok(()) }).await?;
    }
    Ok(IMAGE.into())
}

/// The least that Linux will run: an ELF header, one segment that is the whole file, and the code.
fn executable() -> Vec<u8> {
    const ADDRESS: u64 = 0x40_0000;
    const HEADER: u16 = 64;
    const SEGMENT: u16 = 56;
    let (machine, code) = (CODE.0, CODE.1.concat());
    let headers = u64::from(HEADER + SEGMENT);
    let length = headers + code.len() as u64;
    let parts: [&[u8]; _] = [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",     // 64 bits, little-endian
        &[2, machine].map(u16::to_le_bytes).concat(), // an executable
        &1_u32.to_le_bytes(),                         // the version of ELF
        &[ADDRESS + headers, HEADER.into(), 0].map(u64::to_le_bytes).concat(), // the entry, segments, sections
        &0_u32.to_le_bytes(),                         // no flags
        &[HEADER, SEGMENT, 1, 0, 0, 0].map(u16::to_le_bytes).concat(), // one segment, and no sections
        &[1, 0b101].map(u32::to_le_bytes).concat(),   // loaded, to be read and executed
        &[0, ADDRESS, ADDRESS, length, length, 0x1_0000].map(u64::to_le_bytes).concat(), // from, to, sizes, alignment
        &code,
    ];
    parts.concat()
}
