//! Writes an x86-64 shared library that has a name and absolute symbols, and no code.

const HEADER: u64 = 64;
const SEGMENT: u64 = 56;
const SEGMENTS: u64 = 3;
const DYNAMIC: u64 = 7 * 16;
const SYMBOL: u64 = 24;

/// Appends each number, in so many bytes.
fn put(file: &mut Vec<u8>, fields: &[(u64, usize)]) {
    for &(value, bytes) in fields {
        file.extend(&value.to_le_bytes()[..bytes]);
    }
}

/// The bytes of the library `soname`, in which each of `symbols` is a function at that address.
pub(super) fn write(soname: &str, symbols: &[(&str, usize)]) -> Vec<u8> {
    let mut strings = format!("\0{soname}\0");
    let mut table = vec![0; SYMBOL as usize];
    for &(name, address) in symbols {
        // STB_GLOBAL with STT_FUNC, in the section SHN_ABS.
        let about = [(strings.len() as u64, 4), (0x12, 2), (0xFFF1, 2)];
        put(&mut table, &about);
        put(&mut table, &[(address as u64, 8), (0, 8)]);
        strings.extend([name, "\0"]);
    }
    // One bucket, whose chain runs from the last symbol down to the null one.
    let (last, mut hash) = (symbols.len() as u64, Vec::new());
    put(&mut hash, &[(1, 4), (last + 1, 4), (last, 4)]);
    (0..=last).for_each(|index| put(&mut hash, &[(index.saturating_sub(1), 4)]));

    let dynamic_at = HEADER + SEGMENTS * SEGMENT;
    let table_at = dynamic_at + DYNAMIC;
    let hash_at = table_at + table.len() as u64;
    let strings_at = hash_at + hash.len() as u64;
    let end = strings_at + strings.len() as u64;

    // ELFCLASS64, little-endian; ET_DYN for EM_X86_64; no sections.
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    put(&mut file, &[(3, 2), (62, 2), (1, 4), (0, 8), (HEADER, 8)]);
    put(&mut file, &[(0, 8), (0, 4), (HEADER, 2), (SEGMENT, 2)]);
    put(&mut file, &[(SEGMENTS, 2), (0, 6)]);
    // PT_LOAD, PT_DYNAMIC, and PT_GNU_STACK, without which the stack would become executable.
    for (kind, at, bytes, alignment) in [
        (1, 0, end, 4096),
        (2, dynamic_at, DYNAMIC, 8),
        (0x6474_E551, 0, 0, 16),
    ] {
        const READ_WRITE: u64 = 6;
        put(&mut file, &[(kind, 4), (READ_WRITE, 4)]);
        let rest = [at, at, at, bytes, bytes, alignment];
        put(&mut file, &rest.map(|it| (it, 8)));
    }
    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT, DT_SONAME and DT_NULL.
    for (tag, value) in [
        (4, hash_at),
        (5, strings_at),
        (6, table_at),
        (10, strings.len() as u64),
        (11, SYMBOL),
        (14, 1),
        (0, 0),
    ] {
        put(&mut file, &[(tag, 8), (value, 8)]);
    }
    [file, table, hash, strings.into_bytes()].concat()
}
