import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// What can be done with a key.
package struct KeyOperations: Sendable {
    let authorization: KeyAuthorization
    let store: OpenStore
    let engines: Engines
    let guards: Guards
    let pcrs: PCRBindings
    let fingerprints: any FingerprintReader
    let time: any TimeSource

    package func sign(_ request: SignRequest, in call: Call) throws -> [UInt8] {
        try authorization.withKey(request.key, for: .sign, in: call) { record in
            if let name = request.withoutAttribute, record.facts.attributes.values[name] != nil {
                throw KeystoreError.keyNotFound(alias: record.alias.description)
            }
            let input = try SigningInput(request, for: record.key.type)
            return .withOpenKey { key, requester in try input.sign(with: key, requester) }
        }
    }

    /// Nil if `sign` would wait for a person or the TPM, or count something.
    package func signAtOnce(_ request: SignRequest, in call: Call) throws -> [UInt8]? {
        var request = request
        request.key.isAtOnce = true
        do {
            return try sign(request, in: call)
        } catch is WouldWait {
            return nil
        }
    }

    package func seal(_ request: SealRequest, in call: Call) throws -> [UInt8] {
        try authorization.withKey(request.key, for: .seal, in: call) { record in
            try Gate.checkCanUnsealLater(with: record, at: time.wall)
            let key = try record.key
            if !Gate.isInTPM(key.level) || key.publicKey != nil { try engines.checkChipIsStillOurs() }
            guard let publicKey = key.publicKey else {
                return .withOpenKey(try Sealing.prepareToSeal(request.plaintext, context: request.context))
            }
            func seal(_ requester: Requester) throws -> [UInt8] {
                let latest = try store.latest(record)
                try Gate.checkCanUnsealLater(with: latest, on: machineState(for: latest, requester))
                return try Sealing.seal(request.plaintext, to: publicKey, context: request.context)
            }
            return try Gate.sealingOpens(pcrs.withPolicy(record))
                ? .withOpenKey { try seal($1) } : .done(try seal(call.requester))
        }
    }

    package func unseal(_ request: UnsealRequest, in call: Call) throws -> SecretBytes {
        try authorization.withKey(request.key, for: .unseal, in: call) { record in
            .withOpenKey(try Sealing.prepareToUnseal(request.sealed, context: request.context, for: record.key))
        }
    }

    package func agree(_ request: AgreeRequest, in call: Call) throws -> SecretBytes {
        try authorization.withKey(request.key, for: .agree, in: call) { _ in
            guard let peer = try? PublicKey(der: request.peerPublicKey) else {
                throw KeystoreError.invalidParameter(
                    parameter: "peerPublicKey", reason: "must be the DER SubjectPublicKeyInfo of a point on P-256")
            }
            return .withOpenKey { key, requester in try key.agree(with: peer, requester) }
        }
    }

    package func decrypt(_ request: DecryptRequest, in call: Call) throws -> SecretBytes {
        try authorization.withKey(request.key, for: .decrypt, in: call) { record in
            // Anyone can tell this from the public key, so nobody is asked and no use is spent.
            guard case .rsa(let modulus, _) = try record.key.publicKey.flatMap(PublicHalf.init(der:))?.numbers,
                request.ciphertext.count == modulus.count, request.ciphertext.lexicographicallyPrecedes(modulus)
            else { throw KeystoreError.unsealFailed }
            return .withOpenKey { key, requester in try key.decrypt(request.ciphertext, hash: request.hash, requester) }
        }
    }

    private func machineState(for record: GatedRecord, _ requester: Requester) throws -> Gate.MachineState {
        try Gate.MachineState(
            havePCRsChanged: pcrs.haveChanged(for: record, requester) ?? false,
            isGuardLost: record.facts.pin.map { try guards.isLost($0, requester) } ?? false,
            prints: Gate.dependsOnPrints(record) ? record.owner.uid.flatMap(fingerprints.digestOfPrints) : nil)
    }
}
