/// Whose secret a guard protects: a record's PIN, or with no record a user's passcode.
struct GuardHolder: Hashable, Sendable {
    let owner: Owner
    let record: RecordID?

    var isPasscode: Bool { record == nil }
}

extension GuardHolder {
    init(_ record: GatedRecord) { self.init(owner: record.owner, record: record.id) }

    init(_ user: User) { self.init(owner: .user(user.uid), record: nil) }
}
