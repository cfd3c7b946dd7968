//! Call stacks as lines of the source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use ginproof_hip::stack::Frame;
use object::Object;

/// The debug information of each file, if it can be read.
#[derive(Default)]
pub struct CallSites(HashMap<String, Option<Loader>>);

impl CallSites {
    /// The call, and its caller in case the first is a wrapper. With no debug information, it is
    /// the address in the file.
    pub fn of(&mut self, stack: &[Frame]) -> Option<String> {
        let mut own = stack.iter().filter(|it| !it.file.contains("/libc.so"));
        let lines = own.clone().map_while(|frame| self.lines_of(frame));
        // HIP's headers have inline wrappers.
        let lines = lines.flatten().filter(|it| !it.contains("include/hip/"));
        let lines: Vec<_> = lines.take(2).collect();
        if lines.is_empty() {
            let Frame { file, address } = own.next()?;
            return Some(format!("{}+{address:#x}", shorten(file)));
        }
        Some(lines.join(", from "))
    }

    /// Innermost first, where functions were inlined.
    fn lines_of(&mut self, Frame { file, address }: &Frame) -> Option<Vec<String>> {
        let load = || Loader::new(separate_debug_file(file).unwrap_or(file.into())).ok();
        let loader = self.0.entry(file.clone()).or_insert_with(load).as_ref()?;
        let mut frames = loader.find_frames(*address as u64).ok()?;
        let places = std::iter::from_fn(|| frames.next().ok()??.location);
        let lines = places.filter_map(|it| Some(format!("{}:{}", shorten(it.file?), it.line?)));
        Some(lines.collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
    }
}

/// Where `objcopy --add-gnu-debuglink` or a debug package has put the file's debug information.
fn separate_debug_file(file: &str) -> Option<PathBuf> {
    let data = object::ReadCache::new(std::fs::File::open(file).ok()?);
    let elf = object::File::parse(&data).ok()?;
    let mut places = Vec::new();
    if let Ok(Some([first, rest @ ..])) = elf.build_id() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        places.push(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug").into());
    }
    if let Ok(Some((name, _))) = elf.gnu_debuglink() {
        let (folder, name) = (Path::new(file).parent()?, str::from_utf8(name).ok()?);
        places.extend([folder.join(name), folder.join(".debug").join(name)]);
    }
    places.into_iter().find(|place| place.is_file())
}

fn shorten(file: &str) -> String {
    let (file, here) = (Path::new(file), std::env::current_dir().unwrap_or_default());
    let short = file.strip_prefix(here).unwrap_or(file);
    short.display().to_string()
}
