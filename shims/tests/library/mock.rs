//! Builds `mock.c`. The tests of other crates use this file too.
#![allow(dead_code)]

use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use zip::write::{SimpleFileOptions, ZipWriter};

/// A library that passes for NCCL, in a folder of its own.
pub struct Mock {
    pub path: PathBuf,
    pub folder: TempDir,
}

impl Mock {
    /// Compiles it with `flags` added, such as `-DVERSION=23300`.
    pub fn build(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (source, path) = (
            folder.path().join("mock.c"),
            folder.path().join("libnccl.so.2"),
        );
        std::fs::write(&source, include_str!("mock.c")).unwrap();
        let mut compiler = Command::new("cc");
        compiler
            .args(["-std=gnu11", "-shared", "-fPIC", "-fno-builtin", "-w"])
            .args(flags);
        assert!(
            compiler
                .arg(source)
                .arg("-o")
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        Self { path, folder }
    }

    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap()
    }
}

/// A zip archive of these files.
pub fn wheel(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive
            .start_file(*name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
