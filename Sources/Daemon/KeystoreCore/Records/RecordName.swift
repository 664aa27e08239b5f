import KeystoreAPI

/// What a record holds. Each kind has names of its own.
enum RecordKind: String, Sendable {
    case key, secret

    init(usedBy operation: Operation) {
        self =
            switch operation {
            case .sign, .seal, .unseal, .agree, .decrypt, .attest, .restrict: .key
            case .getSecret: .secret
            }
    }
}

/// What a caller finds a record by. It points to a `RecordID`, and nothing else hangs on it.
struct RecordName: Hashable, Sendable {
    let owner: Owner
    let alias: Alias
    var kind: RecordKind = .key

    var notFound: KeystoreError {
        switch kind {
        case .key: .keyNotFound(alias: alias.description)
        case .secret: .secretNotFound(name: alias.description)
        }
    }

    var taken: KeystoreError {
        switch kind {
        case .key: .keyExists(alias: alias.description)
        case .secret: .secretExists(name: alias.description)
        }
    }

    var damaged: KeystoreError {
        switch kind {
        case .key: .keyInvalidated(alias: alias.description, reason: .damaged)
        case .secret: .secretDamaged(name: alias.description)
        }
    }
}
