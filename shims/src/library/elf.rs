//! What we need of an ELF file: its symbols, and the slots of its imports.

use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    FileKind, LittleEndian as Little, NameOrOrdinal, Object, ObjectSymbol, ObjectSymbolTable,
    RelocationFlags, RelocationTarget, SymbolKind,
};

use super::error::LibraryError;

/// A function or a variable that the library defines.
#[derive(Clone, Debug)]
pub(super) struct Symbol {
    pub name: String,
    /// From the address that the library is loaded at.
    pub offset: u64,
    /// Its size in bytes. That of a function includes the padding after it.
    pub size: u64,
    pub is_function: bool,
}

/// A slot that the dynamic loader fills with the address of another library's symbol.
#[derive(Clone, Debug)]
pub(super) struct Import {
    pub name: String,
    pub offset: u64,
}

/// A symbol that another library must define.
#[derive(Clone, Debug)]
pub(super) struct Undefined {
    pub name: String,
    /// The library that its version belongs to. It is empty for a symbol with no version.
    pub library: String,
}

#[derive(Clone, Debug)]
pub(super) struct Symbols {
    /// The libraries that it is linked with.
    pub libraries: Vec<String>,
    pub undefined: Vec<Undefined>,
    pub defined: Vec<Symbol>,
    pub imports: Vec<Import>,
}

impl From<object::Error> for LibraryError {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl Symbols {
    /// Reads the bytes of an NCCL library for x86-64, and refuses anything else.
    pub fn read(bytes: &[u8]) -> Result<Self, LibraryError> {
        check_header(bytes)?;
        let file = ElfFile64::<Little>::parse(bytes)?;
        let mut exported = file.dynamic_symbols().filter(|it| it.is_definition());
        if !exported.any(|symbol| symbol.name() == Ok("ncclGetVersion")) {
            return Err(LibraryError::NotNccl);
        }
        // `strip --discard-all` leaves a table, with no local variable in it.
        if !file
            .symbols()
            .any(|it| it.is_local() && it.kind() == SymbolKind::Data && it.size() > 0)
        {
            return Err(LibraryError::Stripped);
        }
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut undefined = Vec::new();
        for import in file.imports()? {
            let import = import?;
            if let (NameOrOrdinal::Name(name), false) = (import.name(), import.is_weak()) {
                let (name, library) = (text(name), text(import.library()));
                undefined.push(Undefined { name, library });
            }
        }
        let libraries = file.import_libraries()?.map(|it| Ok(text(it?.name())));
        Ok(Self {
            libraries: libraries.collect::<object::Result<_>>()?,
            undefined,
            defined: defined(&file),
            imports: imports(&file),
        })
    }

    pub fn find(&self, name: &str) -> Option<&Symbol> {
        self.defined.iter().find(|symbol| symbol.name == name)
    }

    /// The function whose name starts with `prefix`, and not a part or a copy that the compiler made.
    pub fn function_like(&self, prefix: &str) -> Option<&Symbol> {
        let is_it = |it: &&Symbol| it.name.starts_with(prefix) && !it.name.contains('.');
        self.defined.iter().find(is_it)
    }

    /// The highest number that follows `prefix` in any symbol's name.
    pub fn newest(&self, prefix: &str) -> Option<u32> {
        let number = |symbol: &Symbol| {
            let (_, rest) = symbol.name.split_once(prefix)?;
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        self.defined.iter().filter_map(number).max()
    }
}

/// Gives a precise error for the files that the parser would only call "invalid".
fn check_header(bytes: &[u8]) -> Result<(), LibraryError> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(LibraryError::Foreign("some other kind of file"));
    }
    let has_bytes = |needs: u64| match bytes.len() as u64 {
        has if has < needs => Err(LibraryError::Truncated { has, needs }),
        _ => Ok(()),
    };
    has_bytes(size_of::<FileHeader64<Little>>() as u64)?;
    let other = |name: &str| Err(LibraryError::Architecture(name.to_owned()));
    if FileKind::parse(bytes)? == FileKind::Elf32 {
        return other("a 32-bit processor");
    }
    let header = FileHeader64::<Little>::parse(bytes)?;
    match header.e_machine(Little) {
        _ if header.is_big_endian() => return other("a big-endian processor"),
        elf::EM_X86_64 => {}
        elf::EM_AARCH64 => return other("aarch64"),
        elf::EM_PPC64 => return other("ppc64le"),
        machine => return other(&format!("ELF machine {machine}")),
    }
    if header.e_type(Little) != elf::ET_DYN {
        return Err(LibraryError::Foreign("a program or an object file"));
    }
    let sections = u64::from(header.e_shnum(Little)) * u64::from(header.e_shentsize(Little));
    has_bytes(header.e_shoff(Little).saturating_add(sections))?;
    for segment in header.program_headers(Little, bytes)? {
        let (start, size) = segment.file_range(Little);
        has_bytes(start.saturating_add(size))?;
    }
    Ok(())
}

fn defined(file: &ElfFile64<Little>) -> Vec<Symbol> {
    let kinds = [SymbolKind::Text, SymbolKind::Data];
    let wanted = file
        .symbols()
        .filter(|symbol| symbol.is_definition() && kinds.contains(&symbol.kind()));
    let mut symbols: Vec<Symbol> = wanted
        .map(|symbol| Symbol {
            name: symbol.name().unwrap_or_default().to_owned(),
            offset: symbol.address(),
            size: symbol.size(),
            is_function: symbol.kind() == SymbolKind::Text,
        })
        .collect();
    let mut starts: Vec<u64> = symbols.iter().map(|symbol| symbol.offset).collect();
    starts.sort_unstable();
    for function in symbols.iter_mut().filter(|symbol| symbol.is_function) {
        // Compilers pad to 16 bytes. A wider gap may hold code that has no symbol.
        let padded = function
            .offset
            .saturating_add(function.size)
            .checked_next_multiple_of(16);
        let next = starts.get(starts.partition_point(|&start| start <= function.offset));
        if let (Some(padded), Some(&next)) = (padded, next) {
            function.size = function.size.max(padded.min(next) - function.offset);
        }
    }
    symbols
}

fn imports(file: &ElfFile64<Little>) -> Vec<Import> {
    let table = file.dynamic_symbol_table();
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let import = |(offset, relocation): (u64, object::Relocation)| {
        let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
            (relocation.flags(), relocation.target())
        else {
            return None;
        };
        let symbol = table.as_ref()?.symbol_by_index(index).ok()?;
        let is_slot = matches!(r_type, elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT);
        let name = symbol.name().ok()?.to_owned();
        (is_slot && symbol.is_undefined()).then_some(Import { name, offset })
    };
    relocations.filter_map(import).collect()
}
