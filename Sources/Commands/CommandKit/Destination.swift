import KeystorePOSIX

/// A file that a command is about to write, however it was named. Pipes and terminals hold nothing that could be lost.
package struct Destination {
    private let name: String
    /// Nil if the file is new.
    private let existing: FileStatus?
    /// Whether a finished file takes its place. Otherwise it is open, and written into as the work goes on.
    private let isReplaced: Bool
    private let mayReplaceData: Bool
    /// Without symbolic links. Nil if it cannot be told.
    private let resolved: String?

    /// `-` is standard output.
    fileprivate init?(_ path: String, inPlace: Bool) {
        let number = path == "-" ? Descriptor.standardOutput.number : Output.inheritedDescriptor(named: path)
        name = path == "-" ? Descriptor.standardOutput.name : path
        if let number {
            existing = try? Descriptor(borrowing: number, name: name).status()
        } else {
            existing = try? Files.status(of: path)
        }
        guard existing.map({ $0.kind == .regular || $0.kind == .blockDevice }) ?? (number == nil) else { return nil }
        isReplaced = number == nil && existing?.kind != .blockDevice
        mayReplaceData = inPlace && isReplaced
        resolved =
            existing == nil
            ? (try? Files.resolve(Files.parent(of: path))).map { "\($0)/\(Files.name(of: path))" }
            : try? Files.resolve(number.map { "/proc/self/fd/\($0)" } ?? path)
    }

    /// The folders that it lies in, the nearest first.
    package var folders: [String] {
        guard let resolved else { return [] }
        return Array(sequence(first: resolved) { $0 == "/" ? nil : Files.parent(of: $0) }.dropFirst())
    }

    /// Refuses a place in a program's state, and another name for one of its files. `what` is such as "the vault".
    package func keepOut(of folder: String, holding what: String) throws(UsageError) {
        // A file that the shell has made or emptied has nothing left to lose.
        guard isReplaced || existing?.size != 0, let state = try? Files.status(of: folder) else { return }
        guard folders.contains(where: { state.isSameFile(as: try? Files.status(of: $0)) }) || isLinked(in: folder)
        else { return }
        throw UsageError(
            "\(name) belongs to the folder of \(what), \(folder), so nothing was written",
            nextStep: "Write to a file outside that folder.")
    }

    /// No state has more than two levels of folders.
    private func isLinked(in folder: String, levels: Int = 2) -> Bool {
        guard let existing, existing.links > 1, levels > 0, let names = try? Files.list(folder) else { return false }
        return names.lazy.map { "\(folder)/\($0)" }.contains {
            existing.isSameFile(as: try? Files.status(of: $0)) || isLinked(in: $0, levels: levels - 1)
        }
    }

    fileprivate func spare(_ path: String, called role: String, isData: Bool) throws(UsageError) {
        guard let input = try? path == "-" ? Descriptor.standardInput.status() : Files.status(of: path) else { return }
        let leftover =
            isReplaced ? try? resolved.flatMap { try Files.status(of: PendingFile.usualHiddenPath(for: $0)) } : nil
        guard input.isSameFile(as: leftover) || (input.isSameFile(as: existing) && !(isData && mayReplaceData))
        else { return }
        throw UsageError(
            "writing to \(name) would destroy \(role), so nothing was done", nextStep: "Write to another file.")
    }
}

extension Invocation {
    /// Standard output, and every value that is declared as an output.
    package var destinations: [Destination] {
        let named = declaredOptions.map { (self[$0], $0.kind) } + declaredArguments.map { (self[$0], $0.kind) }
        return ([("-", .output(inPlace: false))] + named).compactMap { path, kind in
            guard let path, case .output(let inPlace) = kind else { return nil }
            return Destination(path, inPlace: inPlace)
        }
    }

    /// The inputs are standard input and every value that is declared as a file. Those of options are never the data.
    func checkOutputsSpareInputs() throws(UsageError) {
        for destination in destinations {
            for option in declaredOptions where option.kind == .file {
                guard let path = self[option] else { continue }
                try destination.spare(path, called: "the file of \(option.spelling)", isData: false)
            }
            for path in declaredArguments.filter({ $0.kind == .file }).compactMap({ self[$0] }) + ["-"] {
                try destination.spare(path, called: path == "-" ? "standard input" : "the input \(path)", isData: true)
            }
        }
    }
}
