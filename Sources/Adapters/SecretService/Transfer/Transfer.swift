import DBus
import KeystoreAPI
import KeystoreClient
import SecretMemory

/// Copies collections and items between the keystore and another provider. It never changes the source, and deletes nothing.
///
/// It can be run again: what is there already is left alone, and of two equal items the newer wins.
package struct Transfer {
    package enum Direction: Sendable { case `import`, export }

    package struct Report: Sendable {
        /// Written, and read back.
        package var copied: Int = 0
        package var present: Int = 0
        /// Left behind, since an equal item is newer.
        package var older: Int = 0
        /// A sentence for each item that gave way to another, and on a change of the default collection.
        package var remarks: [String] = []
        /// A sentence for each item or collection that was not copied.
        package var failures: [String] = []

        package init() {}
    }

    /// Items are equal if apps find them by the same attributes, unless only their labels tell them apart.
    private struct Likeness: Hashable {
        let identity: SecretAttributes
        let label: String?
    }

    private let source: any Shelf
    private let destination: any Shelf
    private var report: Report = Report()

    /// `policy` is for new collections. `progress` gets the number of items that have been dealt with.
    package static func run(
        _ direction: Direction, with provider: RunningProvider, _ keystore: Keystore, policy: Policy,
        progress: (Int) -> Void
    ) throws -> Report {
        let keyring = Keyring(stored: StoredRecords(keystore: keystore), policy: policy)
        let ours = KeystoreShelf(keyring: keyring, isDestination: direction == .import)
        let theirs = try ProviderShelf(provider.owner, on: provider.bus)
        var transfer =
            switch direction {
            case .import: Transfer(source: theirs, destination: ours)
            case .export: Transfer(source: ours, destination: theirs)
            }
        try transfer.copyAll(progress)
        return transfer.report
    }

    private mutating func copyAll(_ progress: (Int) -> Void) throws {
        let collections = try source.collections()
        let existing = try destination.collections()
        // A collection that was made by a transfer may have got another name than its model.
        var unclaimed = existing.filter { target in !collections.contains { $0.name == target.name } }
        for collection in collections {
            let twin =
                existing.first { $0.name == collection.name }
                ?? unclaimed.firstIndex { $0.label == collection.label }.map { unclaimed.remove(at: $0) }
            try attempt("The collection \(Self.quoted(collection.label))") {
                try $0.copy(collection, to: twin, progress)
            }
        }
    }

    private mutating func copy(_ collection: ShelvedCollection, to twin: ShelvedCollection?, _ progress: (Int) -> Void)
        throws
    {
        try source.unlock(collection)
        // The oldest come first, so that a provider which keeps no times still has them in order.
        var unreadable: [String] = []
        let items = try source.items(of: collection) { unreadable.append($0) }.sorted { $0.isOlder(than: $1) }
        report.failures += unreadable.map { "The item at \($0) was not copied: its label or attributes cannot be read" }
        let target = try twin ?? destination.makeCollection(like: collection)
        try destination.unlock(target)
        let present = try destination.items(of: target) { _ in }
        let ambiguous = Self.identitiesWithSeveralLabels(in: items).union(Self.identitiesWithSeveralLabels(in: present))
        func likeness(_ item: ShelvedItem) -> Likeness {
            let goesByLabel = item.portalApp == nil && (!item.hasIdentity || ambiguous.contains(item.identity))
            return Likeness(identity: item.identity, label: goesByLabel ? item.label : nil)
        }
        let newest = Dictionary(items.map { (likeness($0), $0.handle) }) { _, later in later }
        let equals = Dictionary(grouping: present, by: likeness)
        for item in items {
            let subject = "The item \(Self.quoted(item.label)) of \(Self.quoted(collection.label))"
            if item.hasIdentity, newest[likeness(item)] != item.handle {
                leaveBehind(subject)
            } else {
                try attempt(subject) {
                    try $0.copy(item, called: subject, to: target, whichHas: equals[likeness(item)] ?? [])
                }
            }
            progress(report.copied + report.present + report.older + report.failures.count)
        }
        // A browser looks for its key in the default collection alone, so an empty one must not take another's place.
        guard collection.isDefault, !target.isDefault,
            try !items.isEmpty
                || !destination.collections().contains(where: { try $0.isDefault && !destination.isEmpty($0) })
        else { return }
        try destination.makeDefault(target)
        report.remarks.append("\(Self.quoted(target.label)) is now the default collection.")
    }

    private mutating func leaveBehind(_ subject: String) {
        report.older += 1
        report.remarks.append("\(subject) was left behind, since an equal one is newer.")
    }

    private static func quoted(_ label: String) -> String { "'\(label.prefix(60))\(label.count > 60 ? "…" : "")'" }

    private static func identitiesWithSeveralLabels(in items: [ShelvedItem]) -> Set<SecretAttributes> {
        Set(Dictionary(grouping: items, by: \.identity).filter { Set($0.value.map(\.label)).count > 1 }.keys)
    }

    /// An item without an identity replaces nothing. It is added, unless its exact copy is there.
    private mutating func copy(
        _ item: ShelvedItem, called subject: String, to target: ShelvedCollection, whichHas equals: [ShelvedItem]
    ) throws {
        let content = try source.content(of: item)
        let newest = item.hasIdentity ? equals.max { $0.isOlder(than: $1) } : nil
        if try (newest.map { [$0] } ?? equals).contains(where: {
            try destination.content(of: $0).value == content.value
        }) {
            report.present += 1
            return
        }
        guard item.modified >= newest?.modified ?? 0 else { return leaveBehind(subject) }
        let copy = try destination.write(item, content, to: target, replacing: newest)
        guard copy.label == item.label, copy.identity == item.identity,
            try destination.content(of: copy).value == content.value
        else { throw Obstacle("it does not read back as it was written") }
        report.copied += 1
        if newest != nil { report.remarks.append("\(subject) has replaced an older one, whose value is kept.") }
    }

    /// Notes a failure that concerns `subject` alone. Any other would only repeat itself, and so ends the transfer.
    private mutating func attempt(_ subject: String, _ work: (inout Transfer) throws -> Void) throws {
        do {
            try work(&self)
        } catch {
            switch error {
            case is Obstacle, is ServiceError, BusError.failed, BusError.malformed, KeystoreError.limitExceeded,
                KeystoreError.secretDamaged,
                KeystoreError.secretExists, KeystoreError.secretNotFound, KeystoreError.keyInvalidated:
                report.failures.append("\(subject) was not copied: \(error)")
            default: throw error
            }
        }
    }
}
