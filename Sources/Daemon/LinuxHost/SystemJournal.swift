internal import CSystemd
import Glibc
import KeystoreAPI
import KeystoreCore
import KeystorePOSIX

/// Messages go to standard error. Audit events go to systemd's journal, if that is what standard error is.
package struct SystemJournal: Journal {
    /// `journalctl MESSAGE_ID=…` lists the audit events.
    private static let auditID: String = "c6c5d8e017bc4bdfb2ffbe3d36aabbaa"

    private let isConnected: Bool

    package init() {
        // The variable alone proves nothing: a child inherits it even when its output goes elsewhere.
        var status = stat()
        isConnected =
            fstat(STDERR_FILENO, &status) == 0
            && Environment.value(of: "JOURNAL_STREAM") == "\(status.st_dev):\(status.st_ino)"
    }

    package func log(_ message: String) {
        try? Descriptor.standardError.write("keystored: \(message.printable)\n")
    }

    package func record(_ event: Event) {
        guard isConnected else { return }
        let key = [event.alias, event.newAlias].compactMap { $0.map { " \($0.quotedForDisplay)" } }.joined(
            separator: " to")
        let caller = event.caller.map { " by \($0)" } ?? ""
        let fields: KeyValuePairs<String, String?> = [
            "MESSAGE": "\(event.operation)\(key) of \(event.owner)\(caller): \(event.outcome)",
            "MESSAGE_ID": Self.auditID,
            "PRIORITY": String(event.outcome == "ok" ? LOG_INFO : LOG_NOTICE),
            "SYSLOG_IDENTIFIER": "keystored",
            "KEYSTORED_OWNER": event.owner,
            "KEYSTORED_OPERATION": event.operation,
            "KEYSTORED_ALIAS": event.alias,
            "KEYSTORED_OUTCOME": event.outcome,
            "KEYSTORED_CALLER": event.caller,
            "KEYSTORED_PROGRAM": event.program,
            "KEYSTORED_PID": event.pid?.description,
            "KEYSTORED_NEW_ALIAS": event.newAlias,
        ]
        let lines = fields.compactMap { name, value in value.map { Array("\(name)=\($0.printable)".utf8) } }
        var bytes = Array(lines.joined())
        let result = bytes.withUnsafeMutableBytes { buffer in
            var offset = 0
            let parts = lines.map { line in
                defer { offset += line.count }
                return iovec(iov_base: buffer.baseAddress?.advanced(by: offset), iov_len: line.count)
            }
            return sd_journal_sendv(parts, Int32(parts.count))
        }
        if result < 0 { log("\(SystemError("write an audit event to the journal", code: -result)).") }
    }
}
