//! Uses Keel from a Git URL, as `cargo install` and a Rust crate do.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use crate::Workspace;

/// Dependencies are reused from the tests' build. Keel's own crates cannot be, since they come
/// from another place, so they are compiled the quickest way.
const QUICK: &str = r#"
[profile.checked]
inherits = "release"
debug-assertions = true
overflow-checks = true

[profile.checked.package]
dependent.opt-level = 0
keel-bandwidth.opt-level = 0
keel-cli.opt-level = 0
keel-core.opt-level = 0
keel-matrix.opt-level = 0
keel-wave.opt-level = 0
"#;

impl Workspace {
    pub(crate) fn test_from_git(&self, is_release: bool) -> Result<()> {
        let (shell, root) = (&self.shell, &self.shell.current_dir());
        let url = self.commit_working_tree()?;
        // A checkout of the URL does not hold the fetched compiler.
        let _nvcc = keel_build::find_nvcc().map(|nvcc| shell.push_env("NVCC", nvcc));
        let outside = shell.create_temp_dir()?;
        let target = self.target.join("from-git/target");
        shell.remove_path(&target)?;
        if !is_release {
            self.copy_built_dependencies(&target.join("checked"))?;
        }
        let _target = shell.push_env("CARGO_TARGET_DIR", &target);
        let _inside = shell.push_dir(outside.path());
        shell.write_file("quick.toml", QUICK)?;
        let quick = ["--profile", "checked", "--config", "quick.toml"];
        let profile = if is_release { &["--profile", "release"] } else { &quick[..] };

        let wave = root.join("data/wave");
        let [grid, source, gauges] =
            ["grids/chile.grd", "sources/maule2010_usgs.flt", "pois/chile_offshore.poi"]
                .map(|file| wave.join(file));
        let expected =
            buoy_in(&shell.read_file(wave.join("cases/maule_single/easywave/eWave.poi.summary"))?)?;

        cmd!(shell, "cargo install --locked --git {url} keel-cli --root . {profile...}").run()?;
        let keel = outside.path().join("bin/keel");
        cmd!(shell, "{keel} wave -grid {grid} -source {source} -poi {gauges} -time 240 -propagation 0 -progress 0").run()?;
        let found = buoy_in(&shell.read_file("eWave.poi.summary")?)?;
        ensure!(found == expected, "the installed program found {found}, not {expected}");

        let dependencies =
            ["core", "matrix", "wave"].map(|name| format!("keel-{name}.git = {url:?}\n"));
        let package = "[package]\nname = 'dependent'\nedition = '2024'\n[dependencies]\n";
        shell.write_file("Cargo.toml", package.to_owned() + &dependencies.concat())?;
        shell.copy_file(root.join("Cargo.lock"), ".")?;
        shell.copy_file(
            root.join("ffi-tests/programs/dependent.rs"),
            shell.create_dir("src")?.join("main.rs"),
        )?;
        let found =
            buoy_in(&cmd!(shell, "cargo run {profile...} -- {grid} {source} {gauges}").read()?)?;
        ensure!(found == expected, "the dependent crate found {found}, not {expected}");
        println!("Both found easyWave's result: {found}");
        Ok(shell.remove_path(target)?)
    }

    /// Copies all but Keel's own crates from the tests' build. Sharing its folder will not do:
    /// `cargo install` would take the crates built here for those of the URL, and the reverse.
    fn copy_built_dependencies(&self, to: &Path) -> Result<()> {
        let shell = &self.shell;
        for folder in ["build", "deps", ".fingerprint"] {
            let mut entries =
                shell.read_dir(self.target.join("checked").join(folder)).unwrap_or_default();
            entries.retain(|entry| {
                let is_keels =
                    entry.file_name().is_some_and(|name| name.to_string_lossy().contains("keel"));
                let is_test_program = entry.is_file() && entry.extension().is_none();
                !is_keels && !is_test_program
            });
            for some in entries.chunks(1000) {
                let folder = shell.create_dir(to.join(folder))?;
                cmd!(shell, "cp -a --reflink=auto {some...} {folder}").quiet().run()?;
            }
        }
        Ok(())
    }

    /// Commits the files as they are now to a repository under target/, and returns its URL.
    fn commit_working_tree(&self) -> Result<String> {
        let (shell, repository) = (&self.shell, &self.target.join("from-git/keel.git"));
        shell.remove_path(repository)?;
        cmd!(shell, "git init --quiet --bare --initial-branch main {repository}").run()?;
        let git = || {
            // A fixed date gives the same files the same commit, which cargo need not build again.
            let date =
                ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2000-01-01T00:00Z"));
            cmd!(shell, "git -c user.name=xtask -c user.email=xtask@localhost --git-dir {repository} --work-tree .").envs(date).quiet()
        };
        git().args(["add", "--all"]).run()?;
        git()
            .args(["commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", "Snapshot"])
            .run()?;
        Ok(format!("file://{}", repository.display()))
    }
}

/// The name, arrival time and height of one buoy in a table of gauges.
fn buoy_in(table: &str) -> Result<String> {
    let line = table.lines().find(|line| line.contains("32412")).context("the buoy is missing")?;
    Ok(line.split_whitespace().collect::<Vec<_>>().join(" "))
}
