//! How much memory this process may have.

use std::fs::read_to_string;
use std::path::Path;

/// The least of the machine's memory and the limits of its cgroups. None where Linux does not tell.
pub(crate) fn memory_bytes() -> Option<usize> {
    memory_under(Path::new("/"))
}

fn memory_under(root: &Path) -> Option<usize> {
    let total = read_to_string(root.join("proc/meminfo")).ok().and_then(|text| {
        let line = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        line.trim().strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
    });
    let groups = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        // A limit on any group above holds too, and a container sees its own as the root.
        let files = Path::new(group).ancestors().map(|it| root.join(mount).join(it).join(file));
        files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).min()
    });
    limits.chain(total).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let after_writing = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            memory_under(root.path())
        };
        assert_eq!(after_writing("proc/self/cgroup", "4:memory:/old\n3:cpu:/\n0::/a/b\n"), None);
        assert_eq!(
            after_writing("proc/meminfo", "MemTotal:       8 kB\nMemFree: 1 kB\n"),
            Some(8192)
        );
        assert_eq!(after_writing("sys/fs/cgroup/a/b/memory.max", "max\n"), Some(8192));
        assert_eq!(after_writing("sys/fs/cgroup/a/memory.max", "4096\n"), Some(4096));
        assert_eq!(
            after_writing("sys/fs/cgroup/memory/memory.limit_in_bytes", "2048\n"),
            Some(2048)
        );
    }
}
