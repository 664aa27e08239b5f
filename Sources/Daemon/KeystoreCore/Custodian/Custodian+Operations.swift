import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// What can be done with a key.
extension Custodian {
    /// With an `id`, another key that has taken the alias is not the one that the caller means.
    package func sign(_ input: SigningInput, with alias: Alias, id: String? = nil, for request: Request) throws
        -> [UInt8]
    {
        try withKey(alias, id: id, to: .sign, for: request) { .needsKey(try input.prepare(for: $0.facts)) }
    }

    package func seal(_ plaintext: SecretBytes, context: [UInt8], with alias: Alias, for request: Request) throws
        -> [UInt8]
    {
        try withKey(alias, to: .seal, for: request) { key in
            try Gate.checkCanUnsealLater(with: key, at: host.time.wall)
            if key.facts.securityLevel == .software || key.facts.publicKey != nil { try checkChipIsStillOurs() }
            guard let publicKey = key.facts.publicKey else {
                return .needsKey(try Sealing.prepareToSeal(plaintext, context: context))
            }
            func seal(_ turn: Turn) throws -> [UInt8] {
                try checkMachineStillOpens(store.latest(key), turn)
                return try Sealing.seal(plaintext, to: publicKey, context: context)
            }
            // Anyone with the public key could seal, so the gates are passed only to learn what PCRs the key needs.
            return withPCRPolicy(key).facts.lacksPCRPolicy ? .needsKey { try seal($1) } : .done(try seal(request.turn))
        }
    }

    /// Finds what a use of the private key would: changed PCRs or fingerprints, or a guard that has left the TPM.
    private func checkMachineStillOpens(_ key: KeyRecord, _ turn: Turn) throws {
        guard try havePCRsChanged(of: key, turn) != true else {
            throw KeystoreError.platformStateChanged(alias: key.alias)
        }
        if let slot = key.facts.pin?.slot, try chip?.hasGuard(slot: slot, turn) != true {
            throw KeystoreError.keyInvalidated(alias: key.alias, reason: .guardLost)
        }
        if key.facts.methods == [.fingerprint],
            let prints = key.name.owner.uid.flatMap(host.fingerprints.digestOfPrints), prints != key.facts.prints
        {
            throw KeystoreError.keyInvalidated(alias: key.alias, reason: .fingerprintsChanged)
        }
    }

    package func unseal(_ sealed: SecretBytes, context: [UInt8], with alias: Alias, for request: Request) throws
        -> SecretBytes
    {
        try withKey(alias, to: .unseal, for: request) { key in
            .needsKey(try Sealing.prepareToUnseal(sealed, context: context, for: key.facts))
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
        prepare: (KeyRecord) throws -> Prepared<Result>
    ) throws -> Result {
        var event: Audit.Kind?
        return try audit.watch(operation.rawValue, alias, for: request, kind: event) {
            try Gate.checkUse(operation, by: request.caller, of: request.owner)
            let key: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
            guard id ?? key.facts.id == key.facts.id else { throw KeystoreError.keyNotFound(alias: key.alias) }
            try Gate.checkFitness(of: key, for: operation)
            switch try prepare(key) {
            case .done(let result): return result
            case .needsKey(let work):
                var passage: Passage = try Passage(to: key, operation, for: request, in: self)
                let result: Result = try passage.run(work)
                if key.facts.logsUses || request.owner != request.caller.owner {
                    event = passage.wasApproved ? .approval : .use
                }
                return result
            }
        }
    }
}
