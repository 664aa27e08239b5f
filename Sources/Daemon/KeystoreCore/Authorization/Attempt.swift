import KeystoreCryptography
import SecretMemory

/// One call's way through a record's gates. What its steps yield belongs to that call's thread alone, and goes with it.
final class Attempt {
    let operation: Operation
    let use: KeyUse
    let call: Call
    /// As it was after the latest step.
    var record: GatedRecord
    /// Nil unless the record's policy involves one.
    let user: User?
    /// The user's epoch when the attempt began.
    let epoch: UInt64

    var hasAwaitedUnlocks: Bool = false
    var hasAskedToUnlock: Bool = false
    /// What the PIN's guard released.
    var pinSecret: SecretBytes?
    var approvedBy: Method?
    /// The private half of the class `passcode`, from an approval by passcode until the key is open.
    var passcodeKey: PrivateKey?
    /// The prompt that was approved. Calls that it covers wait on it until its grant is there.
    var prompt: PromptSubject?

    init(_ operation: Operation, _ use: KeyUse, with record: GatedRecord, of user: User?, in call: Call) {
        self.operation = operation
        self.use = use
        self.call = call
        self.record = record
        self.user = user
        self.epoch = user?.snapshot.epoch ?? 0
    }

    func finish() {
        pinSecret = nil
        passcodeKey = nil
        if let prompt { user?.prompts.leave(prompt) }
    }

    /// A lock ends the call, even if the user has unlocked again by the time that it would finish.
    var hasLockedSince: Bool { user.map { $0.snapshot.epoch != epoch } ?? false }

    var approvalSeconds: Int { Gate.approvalSeconds(of: record, for: operation) }

    var grantName: User.Grant.Name {
        User.Grant.Name(
            caller: call.caller.owner, record: record.id, owner: record.owner, scope: use.approvalScope,
            revision: record.revision)
    }
}
