import Cryptography
import KeystoreAPI
import SecretMemory

/// What can be done with a key.
extension Custodian {
    /// With an `id`, another key that has taken the alias is not the one that the caller means.
    package func sign(_ input: SigningInput, with alias: Alias, id: String? = nil, for request: Request) throws
        -> [UInt8]
    {
        try withKey(alias, id: id, to: .sign, for: request) { facts in .needsKey(try input.prepare(for: facts)) }
    }

    package func seal(_ plaintext: SecretBytes, context: [UInt8], with alias: Alias, for request: Request) throws
        -> [UInt8]
    {
        try withKey(alias, to: .seal, for: request) { facts in
            // Anyone with the public key could do this, so a gate would protect nothing.
            if let publicKey = facts.publicKey {
                return .done(try Sealing.seal(plaintext, to: publicKey, context: context))
            }
            return .needsKey(try Sealing.prepareToSeal(plaintext, context: context))
        }
    }

    package func unseal(_ sealed: SecretBytes, context: [UInt8], with alias: Alias, for request: Request) throws
        -> SecretBytes
    {
        try withKey(alias, to: .unseal, for: request) { facts in
            .needsKey(try Sealing.prepareToUnseal(sealed, context: context, for: facts))
        }
    }

    package func agree(_ peerPublicKey: [UInt8], with alias: Alias, for request: Request) throws -> SecretBytes {
        try withKey(alias, to: .agree, for: request) { _ in
            guard let peer = try? PublicKey(der: peerPublicKey) else {
                throw KeystoreError.invalidParameter(
                    parameter: "peerPublicKey", reason: "must be the DER SubjectPublicKeyInfo of a point on P-256")
            }
            return .needsKey { key, turn in try key.agree(with: peer, turn) }
        }
    }

    private enum Prepared<Result> {
        case done(Result)
        case needsKey(KeyWork<Result>)
    }

    /// `prepare` checks the input and does what it can without the key, before anyone is asked for anything.
    private func withKey<Result>(
        _ alias: Alias, id: String? = nil, to operation: Operation, for request: Request,
        prepare: (KeyFacts) throws -> Prepared<Result>
    ) throws -> Result {
        var event: Audit.Kind?
        return try audit.watch(operation.rawValue, alias, for: request, kind: event) {
            try Gate.checkUse(operation, by: request.caller, of: request.owner)
            let key: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
            guard id ?? key.facts.id == key.facts.id else { throw KeystoreError.keyNotFound(alias: key.alias) }
            try Gate.checkFitness(of: key, for: operation)
            switch try prepare(key.facts) {
            case .done(let result): return result
            case .needsKey(let work):
                var passage: Passage = try Passage(to: key, operation, for: request, in: self)
                let result: Result = try passage.run(work)
                if key.facts.policy != .unrestricted || request.owner != request.caller.owner {
                    event = passage.wasApproved ? .approval : .use
                }
                return result
            }
        }
    }
}
