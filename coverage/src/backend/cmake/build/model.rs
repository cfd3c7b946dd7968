//! What CMake says of a configured project, through its file API and `compile_commands.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Build, Compiler, LEAST_CMAKE};
use crate::error::At;
use crate::{Error, files};

const API: &str = ".cmake/api/v1";
/// The first of these that the project compiles decides which tool counts its lines.
const LANGUAGES: [&str; 4] = ["CXX", "HIP", "CUDA", "C"];

pub(crate) struct Model {
    pub uses_ninja: bool,
    pub targets: Vec<Target>,
    pub compiles: Vec<Compile>,
    /// By language, those that are gcc or clang.
    pub compilers: BTreeMap<String, Compiler>,
    /// The first of them.
    pub compiler: Compiler,
}

pub(crate) struct Target {
    pub name: String,
    pub is_program: bool,
    /// A library that nothing links, since it is loaded at run time.
    pub is_module: bool,
    pub file: PathBuf,
    pub sources: Vec<PathBuf>,
    /// The names of the targets that it needs, directly or not.
    pub needs: Vec<String>,
}

/// One run of a compiler.
pub(crate) struct Compile {
    pub id: ObjectId,
    pub compiler: Compiler,
    pub dir: PathBuf,
    /// Without the compiler, and without those that name its outputs.
    pub arguments: Vec<String>,
    /// From the copy's home.
    pub object: PathBuf,
}

/// Names an object in every build of the project. Its path can't, since that may hold the copy's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ObjectId {
    pub target: String,
    /// From the copy's home, if it is in there.
    source: PathBuf,
}

impl ObjectId {
    /// The `object` is in `CMakeFiles/TARGET.dir`.
    fn new(object: &Path, source: &Path, home: &Path) -> Self {
        let mut parts = object.iter().skip_while(|it| *it != "CMakeFiles").skip(1);
        let target = parts
            .next()
            .and_then(|it| it.to_str()?.strip_suffix(".dir"));
        Self {
            target: target.unwrap_or_default().into(),
            source: source.strip_prefix(home).unwrap_or(source).into(),
        }
    }
}

/// Has the next configure step write its model.
pub(super) fn ask(build_dir: &Path) -> Result<(), Error> {
    let dir = build_dir.join(API).join("query");
    files::remove(&build_dir.join(API))?;
    fs::create_dir_all(&dir).at(&dir)?;
    ["codemodel-v2", "toolchains-v1"]
        .iter()
        .try_for_each(|it| fs::write(dir.join(it), "").at(&dir))
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T, Error> {
    let text = files::read_text(file).at(file)?;
    serde_json::from_str(&text)
        .map_err(|error| Error::CannotRun(format!("{}: {error}", file.display())))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Model {
    pub(super) fn read(build: &Build) -> Result<Self, Error> {
        let dir = build.dir.join(API).join("reply");
        let replies = files::walk(&dir, &|_| true);
        let reply = |kind: &str| {
            let is_it = |it: &&PathBuf| {
                it.file_name()
                    .is_some_and(|it| it.to_string_lossy().starts_with(kind))
            };
            let (major, minor) = LEAST_CMAKE;
            let old = || Error::CannotRun(format!("the gate needs CMake {major}.{minor} or later"));
            read::<Value>(replies.iter().find(is_it).ok_or_else(old)?)
        };
        let (index, model, toolchains) =
            (reply("index")?, reply("codemodel")?, reply("toolchains")?);
        let generator = text(&index["cmake"]["generator"]["name"]);
        if generator != "Ninja" && generator != "Unix Makefiles" {
            return Err(Error::BadInput(format!(
                "the gate builds with Ninja or Unix Makefiles, not with {generator}"
            )));
        }
        let source = Path::new(text(&model["paths"]["source"]));
        let (mut targets, mut languages) = (Vec::new(), BTreeSet::new());
        for target in each(&model["configurations"][0]["targets"]) {
            let target: Value = read(&dir.join(text(&target["jsonFile"])))?;
            languages
                .extend(each(&target["compileGroups"]).map(|it| text(&it["language"]).to_owned()));
            targets.push(Target {
                name: text(&target["name"]).into(),
                needs: each(&target["dependencies"])
                    .filter_map(|it| Some(text(&it["id"]).split_once("::")?.0.into()))
                    .collect(),
                is_program: target["type"] == "EXECUTABLE",
                is_module: target["type"] == "MODULE_LIBRARY",
                file: files::normalized(&build.dir.join(text(&target["artifacts"][0]["path"]))),
                sources: each(&target["sources"])
                    .map(|it| source.join(text(&it["path"])))
                    .collect(),
            });
        }
        let used = each(&toolchains["toolchains"])
            .map(|it| (text(&it["language"]), text(&it["compiler"]["path"])));
        let used = BTreeMap::from_iter(
            used.filter(|it| LANGUAGES.contains(&it.0) && languages.contains(it.0)),
        );
        let known = used.iter().filter_map(|(&language, path)| {
            Some((language.to_owned(), Compiler::at(path.as_ref())?))
        });
        let compilers = BTreeMap::from_iter(known);
        let Some(compiler) = LANGUAGES.iter().find_map(|it| compilers.get(*it)).cloned() else {
            return Err(Error::CannotRun(match used.values().next() {
                Some(path) => format!("the gate needs gcc or clang, and {path} is neither"),
                None => "nothing to test: the project compiles no C or C++".into(),
            }));
        };
        Ok(Self {
            uses_ninja: generator == "Ninja",
            compiles: compiles(build, &compilers)?,
            targets,
            compilers,
            compiler,
        })
    }
}

fn compiles(build: &Build, compilers: &BTreeMap<String, Compiler>) -> Result<Vec<Compile>, Error> {
    #[derive(Deserialize)]
    struct Entry {
        directory: PathBuf,
        command: String,
        file: PathBuf,
    }
    let mut all = Vec::new();
    for entry in read::<Vec<Entry>>(&build.dir.join("compile_commands.json"))? {
        let unreadable = |error| {
            Error::CannotRun(format!(
                "the command that compiles {}: {error}",
                entry.file.display()
            ))
        };
        // CMake leaves in the escape that make and Ninja need for a dollar.
        let mut words = shell_words::split(&entry.command.replace("\\$$", "\\$"))
            .map_err(unreadable)?
            .into_iter();
        let program = PathBuf::from(words.next().unwrap_or_default());
        let compiler = compilers.values().find(|it| it.path == program);
        let (mut arguments, mut object) = (Vec::new(), PathBuf::new());
        while let Some(word) = words.next() {
            match &*word {
                "-o" => {
                    object =
                        files::normalized(&entry.directory.join(words.next().unwrap_or_default()))
                }
                "-MF" | "-MT" | "-MQ" => drop(words.next()),
                "-c" | "-MD" | "-MMD" | "-MP" => {}
                _ => arguments.push(word),
            }
        }
        let is_assembly = entry
            .file
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("s"));
        if let (Some(compiler), Ok(object), false) =
            (compiler, object.strip_prefix(build.home()), is_assembly)
        {
            all.push(Compile {
                id: ObjectId::new(object, &entry.file, build.home()),
                compiler: compiler.clone(),
                dir: entry.directory,
                arguments,
                object: object.into(),
            });
        }
    }
    // The first reading of a file names its mutants, and every shard must have the same.
    all.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(all)
}
