import CommandKit
import Glibc
import KeystorePOSIX
import KeystorePolicyFiles

/// What `/proc` tells a user of a process. It may end at any moment, so whatever cannot be read is left out.
struct RunningProcess {
    private static let deepestLineage: Int = 32
    /// The kernel cuts a process's name to this many bytes.
    private static let nameLimit: Int = 15
    private static let argumentBytes: Int = 4096

    private let pid: Int32
    private let folder: ProcessFolder
    private let stat: ProcessStat

    init?(pid: Int32) {
        guard let folder = try? ProcessFolder(pid: pid), let stat = (try? folder.read("stat")).flatMap(ProcessStat.init)
        else { return nil }
        self.pid = pid
        self.folder = folder
        self.stat = stat
    }

    /// The process, and then its parents for as long as they are this user's.
    static func lineage(of pid: Int32) -> [Provenance.Party.Ancestor] {
        guard let own = RunningProcess(pid: pid) else { return [] }
        return sequence(first: own, next: \.parent).prefix(deepestLineage).map {
            Provenance.Party.Ancestor(name: $0.name, group: $0.stat.group, session: $0.stat.session)
        }
    }

    /// The sandboxed app that it is part of.
    var app: String? { try? folder.app() }

    /// What follows the program's name, if that program is this very keystorectl.
    ///
    /// keystorectl forbids dumps, which hides its executable from all but root, and leaves its arguments to go by. Code
    /// that can forge those without being an app could as well pose as the prompter.
    var keystorectlArguments: [String]? {
        let words = arguments
        return words.first.map(Files.name) == "keystorectl" && mayHaveOurExecutable ? Array(words.dropFirst()) : nil
    }

    private var mayHaveOurExecutable: Bool {
        do {
            return try Files.status(of: "/proc/\(pid)/exe")?.isSameFile(as: Files.status(of: "/proc/self/exe")) ?? false
        } catch {
            return error.code == EACCES
        }
    }

    /// One that is younger than its child has only inherited the pid.
    private var parent: RunningProcess? {
        guard stat.parent > 1, let parent = RunningProcess(pid: stat.parent), parent.stat.startTime <= stat.startTime,
            (try? parent.folder.ids())?.uids.first == getuid()
        else { return nil }
        return parent
    }

    /// A name that was cut is completed from the program's or the script's path.
    private var name: String {
        guard stat.name.utf8.count == Self.nameLimit else { return stat.name }
        return arguments.prefix(2).map(Files.name).first { $0.hasPrefix(stat.name) } ?? stat.name
    }

    private var arguments: [String] {
        let bytes = (try? Descriptor(opening: "/proc/\(pid)/cmdline").read(upTo: Self.argumentBytes)) ?? []
        return bytes.split(separator: 0).map { String(decoding: $0, as: UTF8.self) }
    }
}
