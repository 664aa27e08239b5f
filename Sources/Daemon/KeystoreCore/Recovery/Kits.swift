import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// Finds kits, and makes them from a store's copies. It opens no copy, and so works while locked.
package struct Kits: Sendable {
    /// Where an export goes on. The caller carries it from page to page, so the daemon keeps nothing between them.
    private struct Cursor {
        var digest: KitDigest
        var record: [UInt8] = []
        /// How many of that record's lines have been given.
        var lines: UInt8 = 0

        var bytes: [UInt8] { digest.bytes + [lines] + record }
    }

    let store: OpenStore
    let setAside: SetAsideStores
    let audit: Audit
    let settings: Settings

    package func state(in call: Call) throws -> RecoveryState {
        let uid = try Gate.recoveringUser(call.caller)
        var state = RecoveryState()
        try store.read(for: call.caller.owner) { tables in
            state.head = try tables.kitHead(of: uid)
            state.exported = try tables.kits(.exported, by: uid)
            state.restored = try tables.kits(.restored, by: uid)
            state.apps = try tables.apps(of: uid)
        }
        // On another machine the user may have had any uid.
        let kits = try setAside.kits()
        state.setAside = kits.map { $0.uid == uid ? $0.head.changed : 0 }.max()
        state.isAllowed = !Gate.requiresTPM(settings.current.requirements(for: call.caller.owner))
        return state
    }

    /// The kit that changed last among those that the code opens. Of equals, it takes a store: that is never cut short.
    package func find(_ request: FindKitRequest, in call: Call) throws -> KitSource {
        try audit.recordingRefusal(of: Audit.Subject(.restore, nil, of: call.caller.owner, by: call.caller)) {
            _ = try Gate.recoveringUser(call.caller)
            let opener = try KitOpener(request.code)
            let stores = try setAside.kits()
            var latest: KitSource?
            var refusal = KeystoreError.wrongRecoveryCode
            for source in stores.map({ KitSource(head: $0.head, setAside: $0.store) })
                + request.heads.map({ KitSource(head: $0, setAside: nil) })
            {
                do {
                    try opener.check(source.head)
                    if latest.map({ source.head.isLater(than: $0.head) }) ?? true { latest = source }
                } catch KeystoreError.kitDamaged {
                    refusal = .kitDamaged
                } catch KeystoreError.wrongRecoveryCode {}
            }
            guard let latest else { throw refusal }
            return latest
        }
    }

    /// Records may change between pages. The head is then out of date, and so the next export is due.
    package func export(_ request: ExportRequest, in call: Call) throws -> KitPage {
        let subject = Audit.Subject(.export, nil, of: call.caller.owner, by: call.caller)
        let page = try audit.recordingRefusal(of: subject) {
            let uid = try Gate.recoveringUser(call.caller)
            try call.memory.add(forMessageOf: Limits.message)
            if let (name, code) = request.setAside {
                let opener = try KitOpener(code)
                try opener.check(request.head)
                return try setAside.reading(request.head, in: name) {
                    try self.page(request, of: $1, in: $0, opener.key, refusingDamage: false)
                }
            }
            return try store.read(for: call.caller.owner) { tables in
                guard let key = try tables.kitKey(of: uid) else { throw KeystoreError.recoveryCodeNotSet }
                guard try key.hasTagged(request.head) else {
                    throw KeystoreError.backendUnavailable(
                        reason: "The recovery code was replaced meanwhile. Try again.")
                }
                return try self.page(request, of: uid, in: tables.database, key, refusingDamage: true)
            }
        }
        guard request.after == nil else { return page }
        if request.setAside == nil, let uid = call.caller.owner.uid {
            // A kit must be had from a full or failing disk too.
            try? store.write(for: call.caller.owner) { try $0.note(request.head, as: .exported, by: uid) }
        }
        audit.recordSuccess(of: subject)
        return page
    }

    /// While the records can give new copies, a damaged one must not take the place of a sound one in an earlier kit.
    private func page(
        _ request: ExportRequest, of uid: UInt32, in database: SQLite, _ key: KitKey, refusingDamage: Bool
    )
        throws -> KitPage
    {
        let after = request.after ?? request.head.tag
        var cursor = Cursor(
            digest: KitDigest(bytes: Array(after.prefix(KitDigest.size))),
            record: Array(after.dropFirst(KitDigest.size + 1)), lines: after.dropFirst(KitDigest.size).first ?? 0)
        var lines: [String] = []
        var room = Limits.kitLine
        let own: SQL = "FROM copies WHERE uid = \(Int(uid)) AND record"
        let ids = try database.rows(
            "SELECT record \(own) >= \(cursor.record) ORDER BY record LIMIT \(Limits.kitLinesInPage + 1)")
        for id in ids.compactMap({ $0.blob(0) }) {
            guard !id.lexicographicallyPrecedes(cursor.record) else {
                throw Problem.damaged("its recovery copies are out of order")
            }
            let row = try database.rows("SELECT \(RecordCopy.columns) \(own) = \(id)").first
            let copy = row.map(RecordCopy.init) ?? RecordCopy()
            let parts = [copy.facts] + [copy.value, copy.previous].filter { !$0.isEmpty }
            guard try !refusingDamage || parts.allSatisfy(key.isAuthentic) else { throw Problem.damagedCopy }
            if id != cursor.record { cursor = Cursor(digest: cursor.digest, record: id) }
            for line in KitLine.lines(for: copy).dropFirst(Int(cursor.lines)) {
                // Only damage makes one longer.
                let text = String(decoding: line.text.utf8.prefix(Limits.kitLine), as: UTF8.self)
                room -= text.utf8.count
                guard room >= 0, lines.count < Limits.kitLinesInPage - 1 else {
                    return KitPage(lines: lines, next: Bytes(cursor.bytes))
                }
                lines.append(text)
                try cursor.digest.add(text)
                cursor.lines += 1
            }
        }
        return KitPage(lines: lines + [try key.end(after: cursor.digest).text], next: nil)
    }
}
