import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// What a prompt is about: a call that waits. Its thread polls `wakeup`, which is raised whenever there is news for it.
final class PromptSubject: Sendable {
    let id: String
    let call: Call
    let record: GatedRecord
    /// Nil asks for the passcode in order to unlock.
    let operation: Operation?
    let epoch: UInt64
    let wakeup: Wakeup
    private let reason: String?

    init(_ attempt: Attempt, to operation: Operation?) throws {
        self.id = try Random.bytes(16).hex
        self.call = attempt.call
        self.record = attempt.record
        self.operation = operation
        self.epoch = attempt.epoch
        self.wakeup = try Wakeup()
        self.reason = attempt.use.reason
    }

    func prompt(offering methods: [Method]) -> Prompt {
        let reason = reason.map {
            String(String.UnicodeScalarView($0.unicodeScalars.map { $0.altersDisplay ? " " : $0 }))
        }
        return Prompt(
            id: id, caller: call.caller.description, alias: record.alias.description.printable,
            operation: operation?.rawValue ?? "unlock", reason: reason, methods: methods.map(\.term))
    }
}
