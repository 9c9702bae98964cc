use std::io::{Cursor, Write};
use std::os::unix::fs::symlink;
use std::time::Duration;

use drover_model::job::ArtifactMode;
use tar::EntryType::{self, Char, Directory, Link, Regular, Symlink};
use tempfile::TempDir;

use super::checksum::Checksum;
use super::source::{Download, Proof, Repository};
use super::*;

const LIMITS: Limits = Limits { download_mb: 1, unpacked_mb: 2, files: 20, timeout: Duration::from_secs(60) };
const MD5_OF_ABC: &str = "900150983cd24fb0d6963f7d28e17f72";

/// An allocation's directory with the task `t`, and a file beside it that nothing may touch.
struct Bench {
    root: TempDir,
    awaited: Arc<()>,
}

impl Bench {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        fs::create_dir_all(root.path().join("a/t/local")).unwrap();
        fs::write(root.path().join("outside"), "untouched").unwrap();
        Self { root, awaited: Arc::new(()) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path("a/t/local").join(name)).unwrap()
    }

    fn budget(&self) -> Budget {
        Budget::new(LIMITS, Arc::downgrade(&self.awaited))
    }

    fn file(&self, bytes: &[u8]) -> File {
        fs::write(self.path("download"), bytes).unwrap();
        File::open(self.path("download")).unwrap()
    }

    /// `name` may end in `//PART`.
    fn take(&self, name: &str, bytes: &[u8], mode: ArtifactMode, to: &str) -> Result<(), String> {
        let (staged, (name, part)) =
            (TempDir::new_in(&self.root).unwrap(), name.split_once("//").unwrap_or((name, "")));
        let (format, lone) = Format::of_file(name);
        let taken = unpack::unpack(self.file(bytes), format, lone, staged.path(), self.budget())
            .and_then(|()| Destination::new(to, mode, &self.path("a"), "t", None))
            .and_then(|destination| destination.install(staged.path(), part, &self.budget()));
        assert_eq!(fs::read_to_string(self.path("outside")).unwrap(), "untouched");
        taken.map_err(|error| format!("{error:#}"))
    }

    fn unpack(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        self.take(name, bytes, ArtifactMode::Any, "local/")
    }

    #[track_caller]
    fn refuses(&self, name: &str, bytes: &[u8], why: &str) {
        let said = self.unpack(name, bytes).unwrap_err();
        assert!(said.contains(why), "{said}");
        assert_eq!(fs::read_dir(self.path("a/t/local")).unwrap().count(), 0, "something was installed");
    }
}

/// The last of each entry is a file's content or a link's target. Names are written as they are, however bad.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (mut header, content) = (tar::Header::new_gnu(), if matches!(kind, Link | Symlink) { "" } else { text });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(&text[content.len()..]).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o4750);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(name: &str, content: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(content.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

/// In two streams, as parallel compressors write.
fn compressed(ending: &str, bytes: &[u8]) -> Vec<u8> {
    let program = match ending {
        "gz" => "gzip",
        "bz2" => "bzip2",
        "zst" => "zstd",
        other => other,
    };
    let stream = |half: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, half).unwrap();
        std::process::Command::new(program).arg("-c").arg(file.path()).output().expect(program).stdout
    };
    let (first, second) = bytes.split_at(bytes.len() / 2);
    [stream(first), stream(second)].concat()
}

fn parse(source: &str, options: &[(&str, &str)]) -> Result<Source, String> {
    let options = options.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Source::parse(&Artifact { source: source.into(), options, ..Artifact::default() }).map_err(|e| format!("{e:#}"))
}

fn download(source: &str, options: &[(&str, &str)]) -> Download {
    let Origin::Web(download) = parse(source, options).unwrap().origin else { panic!("{source} is for git") };
    *download
}

#[test]
fn every_format_is_unpacked() {
    let bench = Bench::new();
    for ending in ["gz", "bz2", "xz", "zst"] {
        let archive = compressed(ending, &tar(&[(Regular, "./in/tar", ending), (Regular, "pad", &"x".repeat(9000))]));
        bench.unpack(&format!("a.tar.{ending}"), &archive).unwrap();
        bench.unpack(&format!("lone.{ending}"), &compressed(ending, ending.as_bytes())).unwrap();
        assert_eq!([bench.read("in/tar"), bench.read("lone")], [ending; 2]);
        Bench::new().refuses(&format!("cut.tar.{ending}"), &archive[..archive.len() - 12], "");
    }
    bench.unpack("a.zip", &zip("in\\zip", "zipped")).unwrap();
    assert_eq!(bench.read("in/zip") + &bench.read("in/tar"), "zippedzst");
    let mode = fs::metadata(bench.path("a/t/local/in/tar")).unwrap().permissions().mode();
    assert_eq!(mode & 0o7777, 0o750);
}

#[test]
fn links_within_the_task_are_kept_and_a_part_or_one_file_can_be_picked() {
    let bench = Bench::new();
    let entries =
        [(Directory, "v1/", ""), (Regular, "v1/a", "A"), (Link, "v1/hard", "v1/a"), (Symlink, "v1/bin/soft", "../a")];
    bench.unpack("a.tar//v*", &tar(&entries)).unwrap();
    assert_eq!(bench.read("hard") + &bench.read("bin/soft"), "AA");

    bench.take("a.tar//v1/a", &tar(&entries), ArtifactMode::File, "local/new/picked").unwrap();
    bench.take("a.zip", &zip("deep/only", "B"), ArtifactMode::File, "local/renamed").unwrap();
    assert_eq!(bench.read("new/picked") + &bench.read("renamed"), "AB");
    assert!(bench.take("a.tar", &tar(&entries), ArtifactMode::File, "x").unwrap_err().contains("more than one"));
}

#[test]
fn no_entry_leads_out() {
    let bench = Bench::new();
    let outside = bench.path("outside").display().to_string();
    for (entries, why) in [
        (&[(Regular, "fine", ""), (Regular, "../outside", "x")][..], "leads out of the archive"),
        (&[(Symlink, "up", ".."), (Regular, "up/outside", "x")], "not a plain directory"),
        (&[(Link, "hard", "../outside")], "leads out of the archive"),
        (&[(Link, "hard", &outside)], "No such file"),
        (&[(Symlink, "abs", &outside)], "could lead out"),
        (&[(Symlink, "far", "../..")], "could lead out"),
        (&[(Symlink, "up", ".."), (Symlink, "further", "up/..")], "could lead out"),
        (&[(Symlink, "a/b/deep", "../../.."), (Link, "shallow", "a/b/deep")], "could lead out"),
        (&[(Char, "device", "")], "not a file, a directory or a link"),
    ] {
        bench.refuses("a.tar", &tar(entries), why);
    }
    bench.refuses("a.zip", &zip("..\\outside", "x"), "leads out of the archive");
    bench.refuses("a.tar//..", &tar(&[(Regular, "a", "")]), "nothing at");
    bench.refuses("a.tar//up/outside", &tar(&[(Symlink, "up", "..")]), "nothing at");
    bench.refuses("a.tar//a/b", &tar(&[(Symlink, "a/b/deep", "../../..")]), "could lead out");
}

#[test]
fn links_that_a_task_has_left_are_not_followed() {
    let bench = Bench::new();
    symlink(bench.root.path(), bench.path("a/t/local/dir")).unwrap();
    symlink(bench.path("outside"), bench.path("a/t/local/file")).unwrap();
    assert!(bench.unpack("a.tar", &tar(&[(Regular, "dir/outside", "x")])).is_err());
    assert!(bench.take("outside", b"x", ArtifactMode::Any, "local/dir").is_err());
    bench.unpack("file", b"replaced").unwrap();
    assert_eq!(bench.read("file"), "replaced");
}

#[test]
fn a_destination_is_in_the_tasks_directory_or_the_shared_one() {
    let to = |path| Destination::new(path, ArtifactMode::Any, Path::new("/data/a"), "t", None).ok();
    for spellings in [["local/x", "/local/x/", "/data/a/t/local/x"], ["../alloc/x", "/alloc/x", "/data/a/alloc/x"]] {
        assert!(to(spellings[0]).is_some() && spellings.iter().all(|path| to(path) == to(spellings[0])));
    }
    for path in ["..", "../other/local", "local/../../..", "/data/a", "/data/a/../b/t", "/alloc/../other"] {
        assert_eq!(to(path), None, "{path}");
    }
}

#[test]
fn limits_count_what_really_comes_out() {
    let (mut bench, large) = (Bench::new(), "0".repeat(3 << 20));
    bench.refuses("a.gz", &compressed("gz", large.as_bytes()), "--artifact-max-unpacked of 2 MiB");
    bench.refuses("a.zip", &zip("a", &large), "--artifact-max-unpacked");
    bench.refuses("a.tar", &tar(&[(Regular, "a", ""); 21]), "--artifact-max-files of 20");
    bench.refuses("a.tar", &tar(&[(Regular, &"a/".repeat(30), "")]), "--artifact-max-files");
    bench.refuses("a.tar", &tar(&[(EntryType::GNULongName, "n", &large), (Regular, "a", "")]), "headers are over");

    let budget = bench.budget();
    bench.awaited = Arc::new(());
    assert!(unpack::unpack(bench.file(b"x"), Format::PLAIN, "a", &bench.path("a"), budget).is_err());
}

#[test]
fn checksums_of_every_kind_are_checked() {
    let bench = Bench::new();
    let verify = |sum: &str, bytes| Checksum::parse(sum)?.verify(bench.file(bytes), &bench.budget());
    for sum in [
        MD5_OF_ABC,
        "SHA1:A9993E364706816ABA3E25717850C26C9CD0D89D",
        "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a\
         2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
    ] {
        verify(sum, b"abc").unwrap();
        assert!(verify(sum, b"abd").unwrap_err().to_string().contains("the job expects"));
    }
    assert!(["sha256:abc", "crc32:00000000", "md5:"].iter().all(|bad| Checksum::parse(bad).is_err()));
    let list = format!("\u{feff}{}  other\r\n{MD5_OF_ABC} *./dist/app\r\n", "0".repeat(32));
    assert_eq!(Checksum::listed(&list, "app").unwrap(), Checksum::parse(MD5_OF_ABC).unwrap());
    assert!(Checksum::listed(&list, "absent").is_err());
}

#[test]
fn the_server_gets_the_query_that_is_not_the_nodes() {
    let source = format!("https://me:secret@host.test/a%20b.tar.gz?sig=a%2Fb+c&checksum=md5%3A{MD5_OF_ABC}&z");
    let found = download(&source, &[("archive", "false"), ("token", "a&b")]);
    assert_eq!(found.url.query(), Some("sig=a%2Fb+c&z&token=a%26b"));
    assert_eq!((found.name.as_str(), found.format), ("a b.tar.gz", Format::PLAIN));
    assert!(matches!(found.proof, Some(Proof::Given(_))));
    assert_eq!(parse(&source, &[]).unwrap().shown, "https://host.test/a%20b.tar.gz");
    assert_eq!(download("http://host.test/latest?archive=zip", &[]).format, Format::Zip);
}

#[test]
fn a_repository_can_be_spelled_in_many_ways() {
    for (source, remote, part) in [
        ("github.com/o/r", "https://github.com/o/r.git", ""),
        ("github.com/o/r/sub/dir", "https://github.com/o/r.git", "sub/dir"),
        ("git::github.com/o/r.git//sub", "https://github.com/o/r.git", "sub"),
        ("gitlab.com/o/team/r.git//sub", "https://gitlab.com/o/team/r.git", "sub"),
        ("git::https://me:secret@host.test/r//sub", "https://host.test/r", "sub"),
        ("git::ssh://git@host.test:2222/r", "ssh://git@host.test:2222/r", ""),
        ("git@host.test:o/r.git//sub", "git@host.test:o/r.git", "sub"),
    ] {
        let found = parse(&format!("{source}?ref=v1&sshkey=a+8="), &[("depth", "1")]).unwrap();
        let Origin::Git(Repository { revision, depth, ssh_key, .. }) = &found.origin else { panic!("{source}") };
        assert_eq!((found.shown.as_str(), found.part.as_str()), (remote, part));
        assert_eq!((revision.as_deref(), *depth, ssh_key.as_deref()), (Some("v1"), Some(1), Some(&[0x6b, 0xef][..])));
    }
}

#[test]
fn a_bad_source_is_refused_without_being_repeated() {
    for source in [
        "/etc/secret",
        "file:///secret",
        "git::/secret",
        "git::file:///secret",
        "git::ext::secret",
        "git::-secret:x",
        "git::ssh://me:secret@host.test/r",
        "git::https://host.test/r?ref=--secret",
        "git::https://host.test/r?checksum=secret",
        "git::https://host.test/r?sshkey=secret!",
        "s3::https://host.test/secret",
        "https://me:secret@/",
        "https://host.test/plain//secret",
        "https://host.test/a?checksum=file:/secret",
    ] {
        assert!(parse(source, &[]).is_err_and(|said| !said.contains("secret")), "{source}");
    }
}

#[test]
fn no_mangled_source_or_checksum_causes_a_panic() {
    let sources = [
        &format!("https://u:p@example.com:8/a%20b.tar.gz//bin?checksum=md5:{MD5_OF_ABC}&archive=zip&x=1"),
        "http://example.com/a?checksum=file:http://example.com/sums&filename=b",
        "git::ssh://git@example.com/a.git//b?ref=v1&depth=1&sshkey=YQ==",
        "git@example.com:a/b.git",
        "github.com/a/b/c",
    ];
    drover_fuzz::texts(&sources, 5000, |source| {
        Source::parse(&Artifact { source: source.into(), ..Artifact::default() }).is_ok()
    });
    let list = format!("\u{feff}{MD5_OF_ABC}  *dist/other\r\nmd5:{MD5_OF_ABC} a\n");
    drover_fuzz::texts(&[list], 3000, |list| Checksum::listed(list, "a").is_ok());
}
