import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX
import SecretMemory

/// A restore that has something to look at, and waits for the code.
package struct Restore {
    package struct Outcome {
        /// A path, or the name of a store that was set aside.
        package let source: String
        package let head: KitHead
        package let report: RestoreReport
    }

    private enum Candidates {
        case named(KitFile)
        /// And the stores that were set aside.
        case found([(path: String, head: KitHead)])
    }

    private let keystore: Keystore
    private let candidates: Candidates

    package init(of kit: Descriptor, into keystore: Keystore) throws {
        self.keystore = keystore
        candidates = .named(try KitFile(kit))
    }

    /// `folder` is nil for a user without a home. `tell` gets a warning for each kit that cannot be read. The
    /// kit of the store `excluded` is left out.
    package init(
        ofLatestIn folder: KitFolder?, excluding excluded: KitHead? = nil, into keystore: Keystore,
        tell: (String) -> Void
    ) throws {
        let kits =
            try folder?.kits { tell("warning: \($0) is left out: \(Failure($1, otherwise: "Check the file.").line)") }
            ?? []
        guard try keystore.recoveryState().setAside != nil || !kits.isEmpty else {
            throw Failure(
                "NoKit",
                cause: "there is no kit in \(folder?.path ?? "a home folder"), and no store with one was set aside",
                nextStep: "Bring that folder back from a backup, or name a kit. To test your code, "
                    + "first run 'keystorectl recovery export'.", status: .notFound)
        }
        self.keystore = keystore
        candidates = .found(kits.filter { $0.head.id != excluded?.id })
    }

    /// When the latest kit or store changed that is another store's, if that is later than any which was restored. It is
    /// 0 if the time is another user's business.
    package static func pending(in folder: KitFolder, _ state: RecoveryState) throws -> Int? {
        let others = try folder.kits().filter { $0.head.id != state.head?.id }.map(\.head.changed)
        let restored = state.restored.map(\.changed).max() ?? -1
        return (others + [state.setAside].compactMap(\.self)).filter { $0 > restored }.max()
    }

    package var isOfNamedKit: Bool { if case .named = candidates { true } else { false } }

    /// `progress` gets the number of records so far.
    package func run(code: SecretBytes, isDryRun: Bool, progress: (Int) -> Void) throws -> Outcome {
        var report = RestoreReport()
        var count = 0
        func restore(_ lines: [String], of head: KitHead) throws {
            try keystore.restore(lines, of: head, code: code, isDryRun: isDryRun, report: &report)
            count += lines.count
            progress(count)
        }
        var file: KitFile
        switch candidates {
        case .named(let kit): file = kit
        case .found(let kits):
            let source = try keystore.findKit(among: kits.map(\.head), code: code)
            if let store = source.setAside {
                try keystore.forEachPage(of: source, code: code) { try restore($0, of: source.head) }
                return Outcome(source: store, head: source.head, report: report)
            }
            guard let path = kits.first(where: { $0.head == source.head })?.path else {
                throw KeystoreError.malformedReply(reason: "a kit that was not offered")
            }
            file = try KitFile(Descriptor(opening: path))
        }
        let head = file.head
        try file.forEachPage { try restore($0, of: head) }
        return Outcome(source: file.name, head: head, report: report)
    }
}
