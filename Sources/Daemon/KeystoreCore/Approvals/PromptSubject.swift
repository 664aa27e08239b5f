import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// What a prompt is about: a call that waits. Its thread polls `wakeup`, which is raised whenever there is news for it.
final class PromptSubject: Sendable {
    /// What an approval would bring that serves other calls too. Calls with the same share one prompt.
    enum Cover: Equatable {
        case grant(User.Grant.Name)
        case unlock(for: Owner, of: RecordID)
    }

    let call: Call
    let record: GatedRecord
    /// Nil asks for the passcode in order to unlock.
    let operation: Operation?
    let epoch: UInt64
    /// Nil if an approval serves this call alone.
    let cover: Cover?
    /// It offers no method yet.
    let prompt: Prompt
    let wakeup: Wakeup
    /// When it stops waiting, on `Clocks.monotonic`.
    let deadline: Duration = Clocks.monotonic + Limits.promptTime

    init(_ attempt: Attempt, to operation: Operation?) throws {
        self.call = attempt.call
        self.record = attempt.record
        self.operation = operation
        self.epoch = attempt.epoch
        self.wakeup = try Wakeup()
        var prompt = Prompt(id: try Random.bytes(16).hex, about: attempt, to: operation)
        if operation == nil {
            cover = .unlock(for: call.caller.owner, of: record.id)
        } else if attempt.approvalSeconds > 0 {
            cover = .grant(attempt.grantName)
            prompt.validSeconds = attempt.approvalSeconds
            prompt.isScoped = attempt.use.approvalScope != nil
        } else {
            cover = nil
        }
        self.prompt = prompt
    }
}

extension Prompt {
    /// Who asks, for what, and with which key.
    init(id: String, about attempt: Attempt, to operation: Operation?) {
        let caller = attempt.call.caller
        let reason = attempt.use.reason.map {
            String(String.UnicodeScalarView($0.unicodeScalars.map { $0.altersDisplay ? " " : $0 }))
        }
        self.init(
            id: id, caller: caller.description, alias: attempt.record.alias.description.printable,
            operation: operation?.rawValue ?? "unlock", reason: reason, methods: [])
        owner = caller.owner.description
        isAboutSecret =
            switch attempt.record.kind {
            case .key: false
            case .secret: true
            }
        pid = caller.process?.pid
        requester =
            switch caller.owner {
            case .user: attempt.use.requester
            // A sandbox must not get a prompt in the name of a program outside it.
            case .app, .unit: nil
            }
    }
}
