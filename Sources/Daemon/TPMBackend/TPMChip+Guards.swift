import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory
import Synchronization

/// Guards as PIN-fail indices, built to hold against someone who has the owner's password.
///
/// The index's authValue is the guess, and the TPM counts wrong ones. The only way to write the count is a signature by
/// a key that is thrown away once the guard is made. The secret is sealed to the index's Name, which covers that key
/// and the fact of having been written, so an index defined anew can never stand in for it. Deleting the index, which
/// the owner can do, destroys the secret.
extension TPMChip {
    var obstacleToOpeningGuards: String? { profile.obstacleToOpeningGuards }

    var obstacleToMakingGuards: String? { profile.obstacleToMakingGuards ?? guardFindings.withLock(\.trialFailure) }

    func makeGuard(
        of secret: SecretBytes, authorization: SecretBytes, limit: Int, _ requester: Requester,
        announce: ([UInt8]) throws -> Void
    ) throws -> (slot: [UInt8], sealed: [UInt8]) {
        let (slot, signer) = try newSlot(unless: obstacleToMakingGuards, announce)
        if guardFindings.withLock(\.trial) != .passed, let failure = try runTrial(in: slot, signer, requester) {
            throw Self.noGuard(since: failure)
        }
        let sealed = try seal(secret, in: slot, signer, authorization: authorization, limit: limit, requester)
        return (slot.encoded, sealed.encoded)
    }

    func openGuard(slot: [UInt8], sealed: [UInt8], authorization: SecretBytes, _ requester: Requester) throws
        -> GuardAnswer
    {
        try guess(authorization, at: Slot(decoding: slot), Blob(decoding: sealed), requester) { _ in }
    }

    func hasGuard(slot: [UInt8], _ requester: Requester) throws -> Bool {
        let slot = try Slot(decoding: slot)
        return try run(requester, on: .any) { link in try link.index(slot).map(link.context.forget) != nil }
    }

    func destroyGuard(slot: [UInt8]) throws {
        let slot = try Slot(decoding: slot)
        try run(nil) { try $0.undefine(slot) }
    }

    func newSlot(unless obstacle: String?, _ announce: ([UInt8]) throws -> Void) throws -> (Slot, PrivateKey) {
        if let obstacle { throw Self.noGuard(since: obstacle) }
        let signer = try PrivateKey(generatingOn: .p256)
        let slot = try Slot(writtenBy: signer)
        try announce(slot.encoded)
        return (slot, signer)
    }

    func seal(
        _ secret: SecretBytes, in slot: Slot, _ signer: PrivateKey, authorization: SecretBytes, limit: Int,
        _ requester: Requester
    ) throws -> Blob {
        try run(requester, on: .own) { link in
            try self.note(refusal: link.define(slot, authorization: authorization, limit: limit, signer: signer))
            return try link.create(
                .sealedData(under: PolicyDigest().secret(of: slot.area(written: true))), data: secret)
        } ifItFails: { error in
            guard error.comes(from: .loadExternal, .policySigned, .nvWrite), error.isRefusal, error.code != .failure
            else { return }
            try self.note(refusal: "this TPM refuses to set a guard up (\(error))")
        }
    }

    /// Fails unless there is none.
    private func note(refusal: String?) throws {
        guardFindings.withLock { $0.refusal = refusal }
        if let refusal { throw Self.noGuard(since: refusal) }
    }

    private static func noGuard(since obstacle: String) -> KeystoreError {
        .unsupported(what: "a guard in the TPM, since \(obstacle)")
    }

    /// `ifItFailsTwice` gets the last error, if both tries came as far as the guess.
    func guess(
        _ authorization: SecretBytes, at slot: Slot, _ sealed: Blob, _ requester: Requester,
        ifItFailsTwice: @escaping @Sendable (TPMError) throws -> Void
    ) throws -> GuardAnswer {
        // Work is tried again after a fault, and a guess that may have counted must not count twice.
        let mayHaveCounted = Atomic(false)
        let wasWrong = Atomic(false)
        let tries = Atomic(0)
        return try run(requester, on: .own) { link in
            if wasWrong.load(ordering: .relaxed) { return .wrong(failures: nil) }
            guard !mayHaveCounted.load(ordering: .relaxed) else {
                throw KeystoreError.backendUnavailable(
                    reason: "The TPM did not answer a guess, which may have counted. Try again.")
            }
            guard let index = try link.index(slot) else { return .lost }
            // Loading comes first. It shows that the session is sound, so that a wrong HMAC can only mean a wrong guess.
            let object = try link.load(sealed)
            let policy = try link.context.startSession(.policy, saltedTo: link.storageKey())
            try link.context.setAuthorization(authorization, of: index)
            tries.add(1, ordering: .relaxed)
            do {
                try link.context.policySecret(of: index, on: policy, session: link.session)
            } catch let error as TPMError where error.code == .authUnavailable {
                return .spent
            } catch let error as TPMError where error.isWrongAuthorization {
                wasWrong.store(true, ordering: .relaxed)
                return .wrong(failures: try link.failures(of: index))
            } catch let error as TPMError where error.code == nil {
                mayHaveCounted.store(true, ordering: .relaxed)
                throw error
            }
            return .opened(try link.context.unseal(object, session: policy))
        } ifItFails: {
            if tries.load(ordering: .relaxed) == 2 { try ifItFailsTwice($0) }
        }
    }
}
