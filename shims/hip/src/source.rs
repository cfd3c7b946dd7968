//! Call stacks as lines of the source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use object::Object;

use crate::stack::Frame;

/// Reads the debug information of each file once.
#[derive(Default)]
pub struct Sources {
    loaders: HashMap<String, Option<Loader>>,
    places: HashMap<Frame, Vec<Place>>,
}

/// What the debug information or the symbols say of an instruction.
#[derive(Clone, Debug)]
pub struct Place {
    /// The function, demangled.
    pub function: Option<String>,
    /// The source file, relative to the working directory if it is under that, and the line.
    pub line: Option<(String, u32)>,
}

impl Sources {
    /// The call, and its caller in case the first is a wrapper. With no debug information, it is
    /// the address in the file.
    pub fn of(&mut self, stack: &[Frame]) -> Option<String> {
        let lines = self.places(stack).map_while(|it| it.line).take(2);
        let lines: Vec<_> = lines.map(|(file, line)| format!("{file}:{line}")).collect();
        if lines.is_empty() {
            let Frame { file, address } = stack.first()?;
            return Some(format!("{}+{address:#x}", shorten(file)));
        }
        Some(lines.join(", from "))
    }

    /// Innermost first: at least one for each frame, and one for each function that was inlined.
    /// The wrappers in HIP's headers, and the C++ library's templates, are left out.
    pub fn places(&mut self, stack: &[Frame]) -> impl Iterator<Item = Place> {
        let places = stack.iter().flat_map(|frame| self.places_of(frame));
        let is_a_header =
            |file: &str| file.contains("include/hip/") || file.contains("include/c++/");
        places.filter(move |it| !matches!(&it.line, Some((file, _)) if is_a_header(file)))
    }

    fn places_of(&mut self, frame: &Frame) -> Vec<Place> {
        let Frame { file, address } = frame;
        let places = self.places.entry(frame.clone()).or_insert_with(|| {
            let load = || Loader::new(separate_debug_file(file).unwrap_or(file.into())).ok();
            let loader = self.loaders.entry(file.clone()).or_insert_with(load);
            let (loader, address) = (loader.as_ref(), *address as u64);
            let places = loader.and_then(|it| described(it, address));
            places.unwrap_or_else(|| {
                let symbol = loader.and_then(|it| it.find_symbol(address));
                let function = symbol.map(|it| addr2line::demangle_auto(it.into(), None).into());
                let line = None;
                vec![Place { function, line }]
            })
        });
        places.clone()
    }
}

fn described(loader: &Loader, address: u64) -> Option<Vec<Place>> {
    let mut frames = loader.find_frames(address).ok()?;
    let places = std::iter::from_fn(|| frames.next().ok()?).map(|frame| Place {
        function: (frame.function).and_then(|it| Some(it.demangle().ok()?.into_owned())),
        line: (frame.location).and_then(|it| Some((shorten(it.file?), it.line?))),
    });
    Some(places.collect::<Vec<_>>()).filter(|places| !places.is_empty())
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
