//! `--accept` and `--accepted`.

use rstest::{fixture, rstest};
use serde_json::json;

use crate::command::column;
use crate::{Folder, folder};

const FILE: &str = "ginproof-accepted.toml";

/// It leaks its block if `hipSetDevice` fails.
const SOURCE: &str = "#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
int hipMalloc(void **, size_t), hipFree(void *), hipSetDevice(int), hipDeviceSynchronize(void);
static void *work(void *unused) {
  void *block, *other = 0, *volatile heap = 0;
  int fd = -1;
  if (hipMalloc(&block, 64)) return unused;
  /* more resources */
  if (hipSetDevice(0)) return unused;
  /* more paths */
  hipFree(block), hipFree(other), free(heap), close(fd);
  return unused;
}
int main(int count, char **words) {
  pthread_t threads[4];
  if (count < 2 || words[1][0] != 't') return work(0), 0;
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}
";

const ACCEPTED: &str = r#"# Findings that ginproof accepts. `--accept` rewrites this file.
# Delete a line to make its finding count again.
version = 1

[[torture]]
command = "./app"
findings = [
    { id = "leak", failed = "hipSetDevice in work (app.c), from main", what = "hipMalloc in work (app.c), from main" },
]
"#;

#[fixture]
fn app(folder: Folder) -> Folder {
    folder.write("ginproof.toml", "");
    folder.build_app("", "", "-g");
    folder
}

impl Folder {
    fn write(&self, file: &str, text: &str) {
        std::fs::write(self.0.path().join(file), text).unwrap();
    }

    fn accepted(&self) -> String {
        std::fs::read_to_string(self.0.path().join(FILE)).unwrap()
    }

    /// Puts `code` in the place of `old`.
    fn build_app(&self, old: &str, code: &str, flags: &str) {
        self.write("app.c", &SOURCE.replacen(old, code, 1));
        self.build(&format!(
            "cc {flags} -pthread app.c -o app -Lhip/lib -lamdhip64"
        ));
    }

    fn accept(&self, arguments: &str, counts: &str) {
        let run = self.torture(&format!("--accept {arguments}")).exits(0);
        run.shows(&format!("{FILE}: {counts}\n"));
    }
}

#[rstest]
fn an_accepted_finding_is_counted_apart_and_outlasts_a_rebuild(app: Folder) {
    app.accept("-- ./app", "1 added, 0 dropped");
    assert_eq!(app.accepted(), ACCEPTED);
    let moved = "\n\nint first(void) { return 1; }\nstatic void *work";
    app.build_app("static void *work", moved, "-g -O1");
    let run = app.torture("--junit j.xml -- ./app").exits(0);
    run.shows("findings 0, accepted 1\n").omits("leak");
    app.shell("grep -c '<failure' j.xml").prints(1, "0\n");
    let report = app.torture("--json -- ./app").passes();
    assert_eq!(column(&report["accepted"], "id"), ["leak"]);
    assert_eq!(report["stale"], json!([]));
    let replay = app.torture("--fault once:2 -- ./app").exits(0);
    replay.shows("leak (excused): when call 2");
}

#[rstest]
#[case::a_twin(
    "/* more resources */",
    "if (hipMalloc(&other, 8)) return hipFree(block), unused;"
)]
#[case::a_heap_block("/* more resources */", "heap = malloc(8);")]
#[case::a_descriptor("/* more resources */", "fd = dup(1);")]
#[case::another_call("/* more paths */", "if (hipDeviceSynchronize()) return unused;")]
#[case::the_same_call_again("/* more paths */", "if (hipSetDevice(0)) return unused;")]
#[case::with_no_fault("hipFree(block), ", "")]
fn an_entry_excuses_no_other_leak(app: Folder, #[case] old: &str, #[case] code: &str) {
    app.write(FILE, ACCEPTED);
    app.build_app(old, code, "-g");
    app.torture("-- ./app").exits(1).shows("leak: ");
    let _ = app.torture("--accept -- ./app").exits(0);
    app.torture("--json -- ./app").passes();
}

#[rstest]
fn a_second_descriptor_is_a_second_finding(app: Folder) {
    app.build_app("/* more resources */", "fd = dup(1);", "-g");
    app.accept("-- ./app", "2 added, 0 dropped");
    let two = "int second = dup(1); fd = dup(1); if (hipSetDevice(0)) return 0; close(second);";
    app.build_app("if (hipSetDevice(0)) return unused;", two, "-g");
    let remark = format!("there are 2 like this, and {FILE} accepts 1");
    app.torture("-- ./app").exits(1).shows(&remark);
}

#[rstest]
fn all_tables_apply_and_their_counts_do_not_add_up(app: Folder) {
    app.write(FILE, ACCEPTED);
    app.torture("--json -- ./app again").passes();
    app.accept("-- ./app again", "1 added, 0 dropped");
    assert!(app.accepted().starts_with(ACCEPTED), "{}", app.accepted());
    app.build_app("/* more paths */", "if (hipSetDevice(0)) return 0;", "-g");
    let _ = app.torture("-- ./app").exits(1);
}

#[rstest]
fn an_entry_that_no_longer_shows_is_listed_and_then_dropped(app: Folder) {
    let gate = "\n[[gate]]\nfile = \"a.rs\"\nfindings = [\n    { id = \"floor-missed\" },\n]\n";
    app.write(FILE, &format!("{ACCEPTED}{gate}"));
    app.build_app(
        "if (hipSetDevice(0)) return unused;",
        "hipSetDevice(0);",
        "-g",
    );
    let stale = "which --accept drops:\n  leak: when hipSetDevice in work (app.c), from main fails";
    app.torture("-- ./app").exits(0).shows(stale);
    app.torture("-- ./app other").exits(0).omits(stale);
    for partial in ["--fault once:1", "--per-site 1"] {
        app.torture(&format!("{partial} -- ./app"))
            .exits(0)
            .omits(stale);
        app.accept(&format!("{partial} -- ./app"), "0 added, 0 dropped");
    }
    app.accept("-- ./app", "0 added, 1 dropped");
    assert!(app.accepted().ends_with(&format!("version = 1\n{gate}")));
}

#[rstest]
fn entries_that_need_a_flag_are_kept_without_it(app: Folder) {
    let _ = app
        .torture("--accept --fail-ignored --every-call -- ./app")
        .exits(0);
    let all = app.accepted();
    assert!(
        all.contains("ignored-error") && all.contains("--every-call"),
        "{all}"
    );
    app.accept("--every-call -- ./app", "0 added, 0 dropped");
    app.accept("--fail-ignored -- ./app", "0 added, 0 dropped");
    assert_eq!(app.accepted(), all);
}

#[rstest]
#[case::threads("-g", "./app threads", "what = \"hipMalloc in work (app.c)\"")]
#[case::no_debug_information("", "./app", "what = \"hipMalloc in work (app), from main\"")]
#[case::stripped("-s", "./app", "what = \"hipMalloc in app\"")]
#[case::a_crash("", "./subject segfault", "id = \"crash\"")]
#[case::no_exit_handlers("", "./subject vanish", "id = \"unchecked\"")]
fn entries_are_the_same_each_time(
    app: Folder,
    #[case] flags: &str,
    #[case] command: &str,
    #[case] part: &str,
) {
    app.build_app("", "", flags);
    app.accept(&format!("-- {command}"), "1 added, 0 dropped");
    assert!(app.accepted().contains(part), "{}", app.accepted());
    let report = app.torture(&format!("--json -- {command}")).passes();
    assert_eq!(report["stale"], json!([]));
}

#[rstest]
fn what_a_threads_exit_leaks_is_named_without_the_failed_call(app: Folder) {
    // No thread gets past the barrier before all have their blocks.
    let code = "static pthread_barrier_t all;
        __attribute__((constructor)) static void start(void) { pthread_barrier_init(&all, 0, 4); }
        static void *work(void *unused) {
          void *block = 0;
          hipMalloc(&block, 64), pthread_barrier_wait(&all);
          if (hipSetDevice(0) && pthread_mutex_trylock(&ending) == 0) exit(1);
          hipFree(block);
          return unused;
        }
        void *unused_work";
    let code = format!("static pthread_mutex_t ending = PTHREAD_MUTEX_INITIALIZER;\n{code}");
    app.build_app("static void *work", &code, "-g");
    app.accept("-- ./app threads", "1 added, 0 dropped");
    assert!(app.accepted().contains("failed = \"a call on any thread\""));
    app.torture("--json -- ./app threads").passes();
}

#[rstest]
fn a_sanitizers_report_is_named_without_its_line(app: Folder) {
    let code = "if (hipSetDevice(0)) return hipFree(block), (void *)(long)(fd - 2147483647 + fd);";
    let old = "if (hipSetDevice(0)) return unused;";
    app.build_app(old, code, "-g -fsanitize=undefined");
    app.accept("-- ./app", "1 added, 0 dropped");
    app.build_app(old, &format!("\n\n{code}"), "-g -fsanitize=undefined");
    app.torture("--json -- ./app").passes();
}

#[rstest]
fn the_file_is_found_from_a_folder_below_it(app: Folder) {
    let below = "mkdir -p build && cd build && ginproof torture";
    let _ = app.shell(&format!("{below} --accept -- ../app")).exits(0);
    assert!(app.accepted().contains("folder = \"build\""));
    app.shell(&format!("{below} --json -- ../app")).passes();
}

#[rstest]
fn a_named_file_must_exist_unless_it_is_to_be_written(app: Folder) {
    let named = "--accepted ci/known.toml -- ./app";
    app.torture(named).refuses(2, "ci/known.toml: No such file");
    let _ = app.torture(&format!("--accept {named}")).exits(0);
    let _ = app.torture(named).exits(0);
    let _ = app.torture("-- ./app").exits(1);
}

#[rstest]
fn the_file_is_left_alone_if_it_is_damaged_or_there_is_no_verdict(app: Folder) {
    for (text, command, status, cause) in [
        (format!("{ACCEPTED}<<<<<<< HEAD"), "./app", 2, "damaged"),
        (
            ACCEPTED.replace("what", "wat"),
            "./app",
            2,
            "unknown field `wat`",
        ),
        (ACCEPTED.replace("= 1", "= 2"), "./app", 2, "version is 2"),
        (ACCEPTED.replace("./app", "true"), "true", 3, "no HIP call"),
    ] {
        app.write(FILE, &text);
        app.torture(&format!("--accept -- {command}"))
            .refuses(status, cause);
        assert_eq!(app.accepted(), text);
    }
    let damages = format!("--accept -- sh -c './app; echo [ >{FILE}'");
    app.torture(&damages).refuses(2, "damaged");
}
