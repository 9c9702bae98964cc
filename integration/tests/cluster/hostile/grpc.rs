//! Every call that the descriptors have, public or internal.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_fuzz::{Mangler, NUMBERS, Rng, mangle};
use drover_integration::harness::{Api, PATIENCE, confined};
use drover_model::codec::Wire;
use drover_model::{Command, JobKey, JobParts, NodeId, OperatorCommand, Query};
use prost::Message;
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, MethodDescriptor, Value,
};
use tonic::Code;
use tonic::transport::Channel;

use super::{BRIEFLY, Victim, job};

const MAX_DEPTH: usize = 4;

/// A method, with the port that serves it and a role that may call it.
struct Target {
    method: MethodDescriptor,
    path: String,
    api: Api,
    channel: Channel,
    role: String,
}

fn targets(victim: &Victim) -> Vec<Target> {
    let pool = DescriptorPool::decode(drover_proto::DESCRIPTORS).unwrap();
    let target = |method: MethodDescriptor| {
        let node = format!("node/{}", NodeId::MAX);
        let (process, role) = match (method.parent_service().name(), method.name()) {
            ("StateService", "Heartbeat" | "Attend" | "RequestDisk" | "Certify") => ("state-1", node.as_str()),
            ("StateService", _) => ("state-1", "gateway"),
            ("RaftService", _) => ("state-1", "state"),
            ("BrokerService", _) => ("broker-1", "scheduler"),
            ("ArchiveService", _) => ("history-1", "gateway"),
            _ => ("gateway-1", node.as_str()),
        };
        let (api, path) =
            (victim.cluster.api_of(process), format!("/{}/{}", method.parent_service().full_name(), method.name()));
        Target { method, path, channel: api.channel(), api, role: role.to_owned() }
    };
    let targets = Vec::from_iter(pool.services().flat_map(|service| Vec::from_iter(service.methods())).map(target));
    assert_eq!(targets.len(), drover_proto::METHODS.len());
    targets
}

fn framed(length: usize, message: &[u8]) -> Vec<u8> {
    [&[0][..], &(length as u32).to_be_bytes(), message].concat()
}

#[test]
fn every_call_refuses_what_is_malformed_or_too_large() {
    confined(|| {
        let victim = Victim::start();
        let index = || victim.cluster.api.send("GET", "/v1/jobs", "").headers["x-nomad-index"].clone();
        let before = index();
        for Target { method, path, api, channel, role } in targets(&victim) {
            let compressed = vec![1, 0, 0, 0, 1, 0];
            for (what, bytes) in [
                ("too large", framed(1 << 31, b"")),
                ("garbage", framed(3, b"\xff\xff\xff")),
                ("compressed", compressed),
            ] {
                let status = api.call_bytes(&channel, &path, &role, bytes, PATIENCE / 2).unwrap();
                // A session that is sent such a thing just ends.
                let is_session = method.is_client_streaming() && method.is_server_streaming();
                assert!(status.code() != Code::Ok || is_session, "{path} took a message that is {what}");
                assert!(status.code() != Code::Unimplemented || what == "compressed", "{path}: {status:?}");
                if what == "too large" && !method.is_client_streaming() {
                    assert_eq!(status.code(), Code::OutOfRange, "{path}");
                }
            }
            // Replication may be huge, so nothing of it is read from anyone else.
            if method.parent_service().name() == "RaftService" {
                let status = api.call_bytes(&channel, &path, "gateway", framed(1 << 29, b""), PATIENCE / 2).unwrap();
                assert_eq!(status.code(), Code::PermissionDenied, "{path}");
            }
        }
        assert_eq!(index(), before);
        victim.check_unharmed();
    });
}

#[test]
fn no_call_is_harmed_by_arbitrary_fields() {
    confined(|| {
        let mut victim = Victim::start();
        let (mut targets, mut taken, mut calls) = (targets(&victim), BTreeSet::new(), 0);
        for seed in drover_fuzz::seeds(6) {
            let rng = &mut Rng::with_seed(seed);
            victim.furnish();
            targets.sort_by(|a, b| a.path.cmp(&b.path));
            rng.shuffle(&mut targets);
            for Target { method, path, api, channel, role } in targets.iter().flat_map(|target| [target; 2]) {
                let message = victim.message(rng, method.input(), 0);
                let bytes = message.encode_to_vec();
                let status = api.call_bytes(channel, path, role, framed(bytes.len(), &bytes), BRIEFLY);
                let code = status.as_ref().map(tonic::Status::code);
                let shown = format!("{message}");
                assert!(
                    !matches!(code, Some(Code::Internal | Code::Unknown)),
                    "DROVER_FUZZ_SEED={seed}: {path} {shown:.2000}: {status:?}"
                );
                taken.extend((code == Some(Code::Ok)).then(|| path.clone()));
                calls += 1;
            }
        }
        eprintln!("{calls} calls; {} of {} methods took one", taken.len(), targets.len());
        assert!(taken.len() > targets.len() / 5, "only these took any: {taken:?}");
        victim.check_unharmed();
    });
}

impl Victim {
    fn message(&self, rng: &mut Rng, descriptor: MessageDescriptor, depth: usize) -> DynamicMessage {
        let mut message = DynamicMessage::new(descriptor.clone());
        for field in descriptor.fields().filter(|_| depth < MAX_DEPTH) {
            let is_text = matches!(field.kind(), Kind::String | Kind::Bytes);
            if rng.u8(..8) < if is_text && !field.is_list() { 1 } else { 4 } {
                continue;
            }
            let count = 0..rng.usize(1..3);
            let value = match field.kind() {
                Kind::Message(entry) if field.is_map() => {
                    let mut pair = |_| {
                        (MapKey::String(self.word(rng, "")), self.value(rng, &entry.map_entry_value_field(), depth))
                    };
                    Value::Map(count.map(&mut pair).collect())
                }
                _ if field.is_list() => Value::List(count.map(|_| self.value(rng, &field, depth)).collect()),
                _ => self.value(rng, &field, depth),
            };
            message.set_field(&field, value);
        }
        message
    }

    fn value(&self, rng: &mut Rng, field: &FieldDescriptor, depth: usize) -> Value {
        let number = if rng.bool() { rng.i128(0..4) } else { NUMBERS[rng.usize(..NUMBERS.len())] };
        match field.kind() {
            Kind::Message(descriptor) => Value::Message(self.message(rng, descriptor, depth + 1)),
            // Such an ID is good for only one request.
            Kind::String if field.name() == "request_id" => Value::String(rng.u64(..).to_string()),
            Kind::String if field.name() == "id" => Value::String(self.word(rng, field.full_name())),
            Kind::String => Value::String(self.word(rng, field.name())),
            Kind::Bytes => Value::Bytes(self.bytes(rng, field.name()).into()),
            Kind::Bool => Value::Bool(rng.bool()),
            Kind::Enum(_) => Value::EnumNumber(number as i32),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(number as i32),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(number as i64),
            Kind::Uint32 | Kind::Fixed32 => Value::U32(number as u32),
            Kind::Uint64 | Kind::Fixed64 => Value::U64(number as u64),
            Kind::Float => Value::F32(number as f32),
            Kind::Double => Value::F64(number as f64),
        }
    }

    /// Internal calls carry model values.
    fn bytes(&self, rng: &mut Rng, field: &str) -> Vec<u8> {
        let (mangler, key) = (Mangler::default(), JobKey::new("default", "web"));
        let spec = || drover_jobspec::Document::from_json(job("web")).decode(&Default::default()).unwrap();
        let sound = match field {
            "text" => mangler.mangle(rng, &job("web")).to_string().into_bytes(),
            "job" => mangler.mangle(rng, &spec()).encode().into(),
            "command" => {
                let command =
                    OperatorCommand::RegisterJob { job: Arc::new(spec()), expect: None, terms: Default::default() };
                Command::from(mangler.mangle(rng, &command)).encode().into()
            }
            "query" => {
                let queries =
                    [Query::Job { key, with: JobParts::NONE }, Query::Allocs { namespace: None, prefix: "a".into() }];
                let query = &queries[rng.usize(..queries.len())];
                mangler.mangle(rng, query).encode().into()
            }
            _ => rng.u128(..).to_le_bytes().into(),
        };
        if rng.u8(..4) == 0 { mangle(rng, &[sound]) } else { sound }
    }
}
