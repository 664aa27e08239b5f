import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystorePolicyFiles
import SecretMemory

/// Takes some lines of a kit into the store, in one transaction. It replaces nothing, and needs no unlock and no TPM.
///
/// A record that cannot come back fails alone, before anything of it is written. A dry run does the same work, and
/// undoes it.
package struct Restorer: Sendable {
    private struct DryRun: Error {}

    let store: OpenStore
    let claims: UIDClaims
    let enrollments: Enrollments
    let audit: Audit
    let settings: Settings

    package func restore(_ request: RestoreRequest, in call: Call) throws -> RestoreReport {
        let subject = Audit.Subject(.restore, nil, of: call.caller.owner, by: call.caller)
        let report = try audit.recordingRefusal(of: subject) {
            let uid = try Gate.recoveringUser(call.caller)
            let opener = try KitOpener(request.code)
            try opener.check(request.head)
            var report = RestoreReport()
            // All that is slow comes before the store is locked.
            let copies = try read(request, with: opener, for: uid, into: &report, call)
            let enrollment = try enrollments.enrollment(
                of: .user(uid),
                for: Method.allCases.filter { method in
                    copies.contains { $0.record.restrictions.methods.contains(method) }
                })
            let claim = try claims.claim(for: .user(uid))
            do {
                try store.write(for: .user(uid)) { tables in
                    let user = try tables.userOrNew(uid)
                    try Gate.checkRestore(of: request.head, userHasPasscode: user.passcode != nil)
                    for copy in copies { try take(copy, for: user, enrollment, into: &report, tables, call) }
                    let hasFailed = request.hasFailed || !report.failed.isEmpty
                    report.next = report.next.map { Bytes($0.array + [hasFailed ? 1 : 0]) }
                    guard !request.isDryRun else { throw DryRun() }
                    try claim.record(in: tables)
                    guard report.isComplete, !hasFailed, request.head.id != user.kit?.id else { return }
                    try tables.note(request.head, as: .restored, by: uid)
                }
            } catch is DryRun {}
            return report
        }
        if !request.isDryRun, !report.restored.isEmpty { audit.recordSuccess(of: subject) }
        return report
    }

    /// Reports the lines that hold nothing to restore, and returns the others.
    private func read(
        _ request: RestoreRequest, with opener: KitOpener, for uid: UInt32, into report: inout RestoreReport,
        _ call: Call
    ) throws -> [OpenedCopy] {
        var digest = KitDigest(bytes: request.digest ?? request.head.tag)
        var copies: [OpenedCopy] = []
        func read(_ copy: RecordCopy, hasValue: Bool) {
            var entry = RestoreReport.Entry(kind: "unknown", owner: Owner.user(uid).description, name: "")
            do {
                let text = try opener.open(copy.facts, as: RecordCopy.factsContext)
                let old = try CopyFacts(stored: text.disclosed)
                let name = RecordName(
                    owner: Gate.heir(of: old.name.owner, restoredBy: uid), alias: old.name.alias, kind: old.name.kind)
                entry = RestoreReport.Entry(name)
                entry.publicKey = old.publicKey
                guard let facts = old.facts else { return report.leftBehind.append(entry) }
                copies.append(try OpenedCopy(copy, hasValue: hasValue, id: old.id, name: name, facts: facts, opener))
            } catch {
                report.fail(entry, because: error)
            }
        }
        for text in request.lines {
            guard !call.cancellation.isCancelled else { throw KeystoreError.cancelled }
            report.isComplete = false
            switch KitLine(text) {
            case .copy(let copy): read(copy, hasValue: true)
            case .earlier(let copy): read(copy, hasValue: false)
            case .end:
                report.isComplete = try Array(text.utf8).equalsInConstantTime(
                    Array(opener.key.end(after: digest).text.utf8))
            }
            try digest.add(text)
        }
        report.next = Bytes(digest.bytes)
        return copies
    }

    private func take(
        _ copy: OpenedCopy, for user: UserRecord, _ enrollment: Gate.Enrollment, into report: inout RestoreReport,
        _ tables: Tables, _ call: Call
    ) throws {
        let name = copy.record.name
        do {
            // Before anything is looked up, so that a refusal tells nothing of a service's records.
            try Gate.checkRestore(for: name.owner, by: call.caller)
            let (id, present) = try find(copy.record, in: tables)
            guard let value = copy.value else { return try complete(present, from: copy, for: user, in: tables) }
            if let present {
                guard Gate.isSame(present, as: copy.record) else {
                    return report.fail(RestoreReport.Entry(name), because: Self.clash(of: copy.record, with: present))
                }
                return report.present.append(RestoreReport.Entry(name))
            }
            var record = GatedRecord(
                id: id, owner: name.owner, alias: name.alias, facts: copy.record.facts, payload: [])
            record.facts.prints = try Gate.checkRestoring(
                record, under: settings.current.requirements(for: name.owner), enrollment: enrollment)
            try tables.checkRoom(for: name, maxKeys: settings.current.maxKeys)
            try record.wrap(value, previous: copy.previous, deviceKey: store.deviceKey, user: user)
            try tables.insert(record, holding: value, previous: copy.previous)
            report.restored.append(RestoreReport.Entry(name))
        } catch let error as KeystoreError {
            // That is the store's fault, and may have come between two writes.
            if case .backendUnavailable = error { throw error }
            report.fail(RestoreReport.Entry(name), because: error)
        }
    }

    private static func clash(of copy: GatedRecord, with present: GatedRecord) -> String {
        switch copy.kind {
        case .key: "Its name holds another key. Rename that, and restore again."
        case .secret:
            present.facts.created == copy.facts.created && present.version > copy.version
                ? "It has a newer value than the kit's, which stays."
                : "Its name holds something else, which stays. If you want the kit's, delete that and restore again."
        }
    }

    /// The record that stands in a copy's place, and the id for a new one.
    ///
    /// A key may have been renamed and restricted since it came back, and must not come back again as it was. So its new
    /// id follows from the one that it had at first.
    private func find(_ copy: GatedRecord, in tables: Tables) throws -> (RecordID, GatedRecord?) {
        let id: RecordID
        switch copy.facts.content {
        case .secret: id = try .random()
        case .key(let key):
            let first = key.firstRecord ?? copy.id
            let tag = try store.deviceKey.tag(
                "restored", Array(copy.owner.description.utf8), first.bytes, Array(key.id.utf8))
            id = RecordID(bytes: Array(tag.prefix(RecordID.size)))
            for known in [id, first] where try tables.hasKey(known, of: copy.owner) {
                return (id, try tables.record(known, named: copy.name))
            }
        }
        return (id, try tables.id(of: copy.name).map { _ in try tables.record(copy.name) })
    }

    /// Gives a secret that has come back its earlier value.
    private func complete(_ present: GatedRecord?, from copy: OpenedCopy, for user: UserRecord, in tables: Tables)
        throws
    {
        guard var record = present, let previous = copy.previous, Gate.isSame(record, as: copy.record),
            record.version == copy.record.version, record.version > 1, record.previous.isEmpty,
            record.facts.invalidation == nil
        else { return }
        record.previous = try record.wrappings.addingOuterLayers(to: previous, deviceKey: store.deviceKey, user: user)
        try tables.update(record, previous: previous)
    }
}

extension RestoreReport.Entry {
    fileprivate init(_ name: RecordName) {
        self.init(kind: name.kind.rawValue, owner: name.owner.description, name: name.alias.description)
    }
}

extension RestoreReport {
    fileprivate mutating func fail(_ entry: Entry, because error: any Error) {
        do {
            throw error
        } catch KeystoreError.keyInvalidated, KeystoreError.secretDamaged {
            fail(entry, because: "Its name holds a damaged record. Delete that, and restore again.")
        } catch let error as KeystoreError {
            fail(entry, because: error.description)
        } catch is JSONError {
            fail(entry, because: "A newer keystored made it. Install that one.")
        } catch {
            fail(entry, because: "Its copy is damaged. Try a kit from another backup.")
        }
    }

    fileprivate mutating func fail(_ entry: Entry, because reason: String) {
        var entry = entry
        entry.reason = String(decoding: reason.utf8.prefix(400), as: UTF8.self)
        entry.publicKey = nil
        failed.append(entry)
    }
}
