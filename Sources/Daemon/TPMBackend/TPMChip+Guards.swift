import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory
import Synchronization
import TPMStructures

/// Guards as PIN-fail indices, built to hold against someone who has the owner's password.
///
/// The index's authValue is the guess, and the TPM counts wrong ones. The only way to write the count is a signature by
/// a key that is thrown away after the first write. The secret is sealed to the index's Name, which covers that key
/// and the fact of having been written, so an index defined anew can never stand in for it. Deleting the index, which
/// the owner can do, destroys the secret.
extension TPMChip {
    func makeGuard(
        of secret: SecretBytes, authorization: SecretBytes, limit: Int, _ requester: Requester,
        announce: ([UInt8]) throws -> Void
    ) throws -> (slot: [UInt8], sealed: [UInt8])? {
        guard has(.p256) else { return nil }
        let signer = try PrivateKey(generatingOn: .p256)
        let (x, y) = signer.publicKey.coordinates
        let signerArea = PublicArea(.p256(x: x, y: y), [.sign, .userWithAuth, .noDA])
        let slot = Slot(index: .random(in: Slot.indices), policy: try PolicyDigest().signed(by: signerArea).bytes)
        try announce(slot.encoded)
        let sealed: Blob? = try run(requester) { link in
            guard try link.authorizeOwner() else { return nil }
            link.needsScrubbing = true
            // An earlier try of this same work may have got part of the way.
            try link.undefine(slot)
            let index: Resource
            do {
                index = try link.context.define(
                    slot.area(written: false), authorization: authorization, session: link.session)
            } catch let error as TPMError where error.refusesDefinition {
                return nil
            }
            defer { link.context.forget(index) }
            try link.withSession(.policy) { policy in
                try link.withTemporary({ try link.context.loadExternal(signerArea) }) {
                    try link.context.policySigned(by: signer, loadedAs: $0, on: policy)
                }
                try link.context.write(
                    UInt32(0).bigEndianBytes + UInt32(clamping: limit).bigEndianBytes, to: index, session: policy)
            }
            return try link.create(
                .sealedData(under: PolicyDigest().secret(of: slot.area(written: true))), data: secret)
        }
        return sealed.map { (slot.encoded, $0.encoded) }
    }

    func openGuard(slot: [UInt8], sealed: [UInt8], authorization: SecretBytes, _ requester: Requester) throws
        -> GuardAnswer
    {
        let (slot, sealed) = try (Slot(decoding: slot), Blob(decoding: sealed))
        // Work is tried again after a fault, and a guess that may have counted must not count twice.
        let mayHaveCounted = Atomic(false)
        let wasWrong = Atomic(false)
        return try run(requester) { link in
            if wasWrong.load(ordering: .relaxed) { return .wrong(failures: nil) }
            guard !mayHaveCounted.load(ordering: .relaxed) else {
                throw KeystoreError.backendUnavailable(
                    reason: "The TPM did not answer a guess, which may have counted. Try again.")
            }
            guard let index = try link.index(slot) else { return .lost }
            defer { link.context.forget(index) }
            link.needsScrubbing = true
            // Loading comes first. It shows that the session is sound, so that a wrong HMAC can only mean a wrong guess.
            return try link.withTemporary({ try link.load(sealed) }) { object in
                try link.withSession(.policy) { policy in
                    try link.context.setAuthorization(authorization, of: index)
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
                }
            }
        }
    }

    func hasGuard(slot: [UInt8], _ requester: Requester) throws -> Bool {
        let slot = try Slot(decoding: slot)
        return try run(requester) { link in try link.index(slot).map(link.context.forget) != nil }
    }

    func destroyGuard(slot: [UInt8]) throws {
        let slot = try Slot(decoding: slot)
        try run(nil) { try $0.undefine(slot) }
    }
}

/// An index and its policy, which is unique to one guard.
private struct Slot: Sendable {
    /// The part of the owner's range that the TCG leaves unassigned.
    static let indices: ClosedRange<UInt32> = 0x0180_0000...0x01BF_FFFF

    let index: UInt32
    let policy: [UInt8]

    var encoded: [UInt8] { index.bigEndianBytes + policy }

    func area(written: Bool) -> NVPublicArea {
        let attributes: NVPublicArea.Attributes = [.pinFail, .policyWrite, .ownerRead, .noDA]
        return NVPublicArea(
            index: index, attributes: written ? attributes.union(.written) : attributes, authPolicy: policy, size: 8)
    }
}

extension Slot {
    init(decoding bytes: [UInt8]) throws(MalformedStructure) {
        var reader = TPMReader(bytes)
        try self.init(index: reader.number(), policy: reader.bytes(32))
    }
}

extension Link {
    /// The slot's index. Nil if there is none, or someone else's.
    fileprivate func index(_ slot: Slot, evenUnwritten: Bool = false) throws -> Resource? {
        guard let index = try context.resource(at: slot.index) else { return nil }
        let area = try context.readPublic(ofIndex: index)
        if area == slot.area(written: true).encoded || (evenUnwritten && area == slot.area(written: false).encoded) {
            return index
        }
        context.forget(index)
        return nil
    }

    fileprivate func undefine(_ slot: Slot) throws {
        guard let index = try index(slot, evenUnwritten: true) else { return }
        guard try authorizeOwner() else {
            context.forget(index)
            throw KeystoreError.backendUnavailable(reason: Fault.ownerPasswordNeeded.problem)
        }
        try context.undefine(index, session: session)
    }

    /// The TPM's own count. Nil if the owner's password is not to be had.
    fileprivate func failures(of index: Resource) throws -> Int? {
        guard try authorizeOwner() else { return nil }
        var reader = TPMReader(try context.read(8, from: index, as: .owner, session: session))
        return Int(try reader.number(UInt32.self))
    }
}

extension TPMError {
    /// There is no room, the index is taken, or the chip does not know the type. A wrong owner password is a fault.
    fileprivate var refusesDefinition: Bool {
        code == .nvSpace || code == .nvDefined || code == .attributes || blamesParameter
    }
}
