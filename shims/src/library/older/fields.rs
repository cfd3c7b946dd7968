//! Where a proxy of GIN v11 or v12 looks in NCCL's private structures, from its DWARF.

use std::collections::HashMap;

use gimli::{DW_AT_byte_size, DW_AT_data_member_location, DW_AT_name, DW_TAG_structure_type};
use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId, Unit};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

use super::plugin::COMMON_PROPERTIES;
use crate::library::error::LibraryError;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

const SOURCE: &str = "gin_host_proxy.cc";

/// A communicator has a few megabytes.
const LARGEST: usize = 1 << 28;

/// Sizes and offsets, which move with each release and with the options of its build.
#[derive(Clone, Copy, Debug)]
pub(in crate::library) struct Fields {
    pub(super) comm_size: usize,
    /// `ncclComm::nRanks`.
    pub(super) ranks: usize,
    /// `ncclComm::sharedRes`.
    pub(super) shared: usize,
    pub(super) shared_size: usize,
    /// `ncclSharedResources::ginState.ncclGin`.
    pub(super) plugin: usize,
    pub(super) context_size: usize,
    /// `ginProxyCtx::collComm`.
    pub(super) coll: usize,
    /// `ginProxyCtx::props`.
    pub(super) properties: usize,
}

impl Fields {
    pub fn read(bytes: &[u8]) -> Result<Self, LibraryError> {
        let file = ElfFile64::<object::LittleEndian>::parse(bytes)?;
        let section = |id: SectionId| {
            let data = file.section_by_name(id.name()).map(|it| it.data());
            Ok::<_, gimli::Error>(Reader::new(
                data.and_then(Result::ok).unwrap_or_default(),
                LittleEndian,
            ))
        };
        // A compressed section doesn't parse, and is of no more use than a missing one.
        let known = Dwarf::load(section).and_then(|dwarf| structures(&dwarf));
        Self::of(&known.unwrap_or_default()).map_err(|name| {
            LibraryError::Unsupported(format!(
                "it takes a communicator, and no debug information of {SOURCE} gives {name}; \
                 use a build with -g, whose DWARF is neither split nor compressed"
            ))
        })
    }

    /// Fails with the name of what is not `known`.
    fn of(known: &HashMap<String, usize>) -> Result<Self, &'static str> {
        let find = |name: &'static str| known.get(name).copied().ok_or(name);
        let within = |name, bytes: usize, size: usize| {
            find(name).and_then(|at| (at + bytes <= size).then_some(at).ok_or(name))
        };
        let comm_size = find("ncclComm")?;
        let shared_size = find("ncclSharedResources")?;
        let context_size = find("ginProxyCtx")?;
        let plugin = find("ncclGinState::ncclGin")?;
        Ok(Self {
            comm_size,
            ranks: within("ncclComm::nRanks", 4, comm_size)?,
            shared: within("ncclComm::sharedRes", 8, comm_size)?,
            shared_size,
            plugin: within("ncclSharedResources::ginState", plugin + 8, shared_size)? + plugin,
            context_size,
            coll: within("ginProxyCtx::collComm", 8, context_size)?,
            properties: within("ginProxyCtx::props", COMMON_PROPERTIES, context_size)?,
        })
    }
}

/// The proxy's source file, as it was compiled.
fn unit<'a>(dwarf: &Dwarf<Reader<'a>>) -> gimli::Result<Option<Unit<Reader<'a>>>> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        if (unit.name).is_some_and(|name| name.ends_with(SOURCE.as_bytes())) {
            return Ok(Some(unit));
        }
    }
    Ok(None)
}

/// The size of each `structure` that the proxy knows, and the offset of each `structure::member`.
fn structures(dwarf: &Dwarf<Reader>) -> gimli::Result<HashMap<String, usize>> {
    let mut known = HashMap::new();
    let Some(unit) = unit(dwarf)? else {
        return Ok(known);
    };
    let describe = |entry: &gimli::DebuggingInformationEntry<Reader>, attribute| {
        let name = dwarf.attr_string(&unit, entry.attr_value(DW_AT_name)?);
        let number = usize::try_from(entry.attr(attribute)?.udata_value()?).ok()?;
        (number <= LARGEST).then_some((name.ok()?.to_string_lossy().into_owned(), number))
    };
    let mut tree = unit.entries_tree(None)?;
    let mut types = tree.root()?.children();
    while let Some(node) = types.next()? {
        let is_structure = node.entry().tag() == DW_TAG_structure_type;
        let about = is_structure.then(|| describe(node.entry(), DW_AT_byte_size));
        let Some((structure, size)) = about.flatten() else {
            continue;
        };
        let mut members = node.children();
        while let Some(member) = members.next()? {
            let about = describe(member.entry(), DW_AT_data_member_location);
            known.extend(about.map(|(name, at)| (format!("{structure}::{name}"), at)));
        }
        known.insert(structure, size);
    }
    Ok(known)
}
