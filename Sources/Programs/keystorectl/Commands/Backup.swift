import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

struct BackupCommand: Subcommand {
    private static let database: String = StoreFolder.database
    private static let deviceKey: String = "device.key"
    private static let chunkSize: Int = 256 * 1024

    let declaration: Command = Command(
        "backup", summary: "Write the whole store to a tar archive while the daemon runs",
        discussion: [
            "For root, or the user that the daemon runs as. The archive holds every key that was made before it.",
            "To restore: stop the daemon and its socket, move the state folder aside, make it anew with mode 0700, "
                + "extract the archive into it, and start them.",
        ],
        arguments: [.archive],
        examples: [
            Example("Back up to a file", "keystorectl backup /var/backups/keystored.tar"),
            Example("Encrypt it on the way", "keystorectl backup - | age -R recipients -o keystored.tar.age"),
        ])

    func run(_ context: Context) throws {
        let output = try Output(
            path: try context.invocation.required(.archive), isSecret: true, trustsFolderOwner: false)
        guard !output.descriptor.isTerminal else {
            throw Failure(
                "BinaryOutput", cause: "the archive is binary, so it is not written to a terminal",
                nextStep: "Name a file, or pipe it to another program.", status: .usage)
        }
        let keystore = try context.connect()
        let backend = try keystore.status().backend
        let members = try openSnapshot(of: keystore)
        // A snapshot's folder lies in the state folder, so here even a hard link to a file of the store is found.
        for member in members {
            for destination in context.invocation.destinations {
                try destination.keepOut(
                    of: Files.parent(of: Files.parent(of: member.file.name)), holding: "the keystore")
            }
        }
        for member in members { try write(member, to: output.descriptor) }
        try output.descriptor.write(TarHeader.trailer)
        try output.finish()

        let names = members.map(\.name)
        if !context.wantsJSON {
            Keystorectl.program.tell("wrote \(names.joined(separator: " and ")) to \(output.descriptor.name)")
            Keystorectl.program.tell(reach(of: names, backend))
        } else if output.descriptor.number != STDOUT_FILENO {
            try context.report(JSON(["files": names]), rows: [])
        }
    }

    private struct Member {
        let name: String
        let file: Descriptor
    }

    /// Open files outlive their names, so the daemon removes its snapshot however slowly the archive is read.
    private func openSnapshot(of keystore: Keystore) throws -> [Member] {
        let snapshot = try keystore.snapshot()
        defer { snapshot.cancel() }
        let members = try snapshot.next().map(open)
        guard members.contains(where: { $0.name == Self.database }) else {
            throw KeystoreError.malformedReply(reason: "a snapshot without \(Self.database)")
        }
        return members
    }

    /// Root runs this and the daemon is not root, so a path is not taken on trust.
    private func open(_ path: String) throws -> Member {
        let name = [Self.database, Self.deviceKey].first { path.hasPrefix("/") && path.hasSuffix("/" + $0) }
        if let name {
            let file = try Descriptor(opening: path, flags: O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
            if try file.status().kind == .regular { return Member(name: name, file: file) }
        }
        throw KeystoreError.malformedReply(reason: "\(path) is not a file of a store")
    }

    private func write(_ member: Member, to archive: Descriptor) throws {
        let size = try member.file.status().size
        guard let header = TarHeader(name: member.name, size: size, modified: Clocks.wall) else {
            throw Failure(
                cause: "\(member.name) is past the 8 GiB that a ustar archive holds",
                nextStep: "Stop the daemon and copy its state folder.")
        }
        try archive.write(header.bytes)
        try ProgressLine.during("Writing \(member.name)", reading: member.file) { progress throws(SystemError) in
            for done in stride(from: 0, to: size, by: Self.chunkSize) {
                let chunk = try SecretBytes(count: min(Self.chunkSize, size - done)) {
                    room throws(SystemError) in
                    guard try member.file.fill(room) == room.count else {
                        throw SystemError("read all of \(member.file.name)", code: EIO)
                    }
                }
                try archive.write(chunk)
                progress(done + chunk.count)
            }
        }
        try archive.write(header.padding)
    }

    /// What the archive opens, and what else a restore needs.
    private func reach(of names: [String], _ backend: BackendKind) -> String {
        if names.contains(Self.deviceKey) {
            return "with \(Self.deviceKey) inside, the archive is as secret as the keys themselves: encrypt it"
        }
        return backend == .tpm
            ? "it opens only with this machine's TPM; without that, a user's recovery code opens only what is recoverable"
            : "it opens only with the credential keystored.device-key, which is not in it: back that up apart"
    }
}

extension Argument {
    fileprivate static let archive: Argument = Argument(
        "FILE", kind: .output(inPlace: false), summary: "The archive, made with mode 0600; - is standard output")
}
