//! The shipped Kubernetes manifests and Compose file start `evalsweep` in ways that it accepts.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::CommandFactory;
use yaml_rust2::{Yaml, YamlLoader};

use super::Cli;

/// Read by the program itself rather than by clap.
const OTHER_VARIABLES: [&str; 2] = ["EVALSWEEP_TOKEN", "EVALSWEEP_LOG"];

fn yaml_files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .collect()
}

/// Every container or Compose service that runs our image.
fn containers(node: &Yaml) -> Vec<&Yaml> {
    match node {
        _ if node["command"][0].as_str() == Some("cp") => Vec::new(),
        _ if node["command"][0].as_str() == Some("/tools/evalsweep") => vec![node],
        _ if node["image"].as_str() == Some("evalsweep") => vec![node],
        Yaml::Hash(members) => members.values().flat_map(containers).collect(),
        Yaml::Array(items) => items.iter().flat_map(containers).collect(),
        _ => Vec::new(),
    }
}

fn arguments(container: &Yaml) -> Vec<&str> {
    let list = container["args"].as_vec().or(container["command"].as_vec()).unwrap();
    list.iter().map(|argument| argument.as_str().unwrap()).collect()
}

fn variables(container: &Yaml) -> Vec<&str> {
    let in_pod = container["env"].as_vec().into_iter().flatten().map(|entry| &entry["name"]);
    let in_compose = container["environment"].as_hash().into_iter().flat_map(|map| map.keys());
    in_pod.chain(in_compose).map(|name| name.as_str().unwrap()).collect()
}

/// Returns the container's subcommand.
fn check(container: &Yaml, file: &Path) -> String {
    let (mut cli, file) = (Cli::command(), file.display());
    let line = ["evalsweep"].into_iter().chain(arguments(container));
    let matches = cli.try_get_matches_from_mut(line).unwrap_or_else(|e| panic!("{file}: {e}"));
    let name = matches.subcommand_name().unwrap();
    let flags = cli.find_subcommand(name).unwrap().get_arguments();
    let known: Vec<_> =
        flags.filter_map(|flag| flag.get_env()?.to_str()).chain(OTHER_VARIABLES).collect();
    let given = variables(container);
    for variable in given.iter().filter(|variable| variable.starts_with("EVALSWEEP_")) {
        assert!(known.contains(variable), "{file}: `{name}` does not read {variable}");
    }
    assert!(given.contains(&"EVALSWEEP_TOKEN"), "{file}: `{name}` has no token");
    name.to_owned()
}

#[test]
fn every_container_has_arguments_and_variables_that_are_understood() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut commands = Vec::new();
    for file in yaml_files(&root.join("k8s")).into_iter().chain([root.join("compose.yaml")]) {
        let documents = YamlLoader::load_from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        commands.extend(documents.iter().flat_map(containers).map(|found| check(found, &file)));
    }
    commands.sort();
    assert_eq!(commands, ["coordinator", "coordinator", "run", "worker", "worker", "worker"]);
}
