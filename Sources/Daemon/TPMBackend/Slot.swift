import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory

/// A guard's NV index and its policy, which is unique to that guard.
struct Slot: Sendable {
    /// The part of the owner's range that the TCG leaves unassigned.
    private static let indices: ClosedRange<UInt32> = 0x0180_0000...0x01BF_FFFF

    let index: UInt32
    let policy: [UInt8]

    /// A new one, which only `signer` can write.
    init(writtenBy signer: PrivateKey) throws {
        index = .random(in: Self.indices)
        policy = try PolicyDigest().signed(by: PublicArea(verifying: signer)).bytes
    }

    init(decoding bytes: [UInt8]) throws(MalformedStructure) {
        var reader = TPMReader(bytes)
        index = try reader.number()
        policy = try reader.bytes(32)
    }

    var encoded: [UInt8] { index.bigEndianBytes + policy }

    func area(written: Bool) -> NVPublicArea {
        let attributes: NVPublicArea.Attributes = [.pinFail, .policyWrite, .ownerRead, .noDA]
        return NVPublicArea(
            index: index, attributes: written ? attributes.union(.written) : attributes, authPolicy: policy, size: 8)
    }
}

extension Link {
    /// The slot's index. Nil if there is none, or someone else's.
    func index(_ slot: Slot, evenUnwritten: Bool = false) throws -> Resource? {
        if let index = try context.resource(at: slot.index) {
            let name = try context.name(of: index)
            if try name == slot.area(written: true).name() { return index }
            if evenUnwritten, try name == slot.area(written: false).name() { return index }
            context.forget(index)
        }
        // A guard that is gone destroys keys, so it must be gone from the right chip.
        try checkChip()
        return nil
    }

    /// Defines the index, in the place of any earlier one of this slot, and writes a count of 0 and the limit.
    /// Returns why not, as a clause that follows "since", if the chip has no such index to give.
    func define(_ slot: Slot, authorization: SecretBytes, limit: Int, signer: PrivateKey) throws -> String? {
        guard try authorizeOwner() else { return "the daemon was not given this TPM's owner password" }
        try undefine(slot)
        let index: Resource
        do {
            index = try context.define(slot.area(written: false), authorization: authorization, session: session)
        } catch let error as TPMError where error.code == .nvSpace || error.code == .nvDefined {
            return "this TPM's NV memory is full"
        } catch let error as TPMError where error.isObjection && error.comes(from: .nvDefineSpace) {
            return "this TPM has no index that counts (\(error))"
        }
        try withSession(.policy) { policy in
            try withTemporary({ try context.loadExternal(PublicArea(verifying: signer)) }) {
                try context.policySigned(by: signer, loadedAs: $0, on: policy)
            }
            try context.write(
                UInt32(0).bigEndianBytes + UInt32(clamping: limit).bigEndianBytes, to: index, session: policy)
        }
        return nil
    }

    func undefine(_ slot: Slot) throws {
        guard let index = try index(slot, evenUnwritten: true) else { return }
        guard try authorizeOwner() else {
            context.forget(index)
            throw KeystoreError.backendUnavailable(reason: Fault.ownerPasswordNeeded.problem)
        }
        try context.undefine(index, session: session)
    }

    /// The TPM's own count. Nil if the owner's password is not to be had.
    func failures(of index: Resource) throws -> Int? {
        guard try authorizeOwner() else { return nil }
        var reader = TPMReader(try context.read(8, from: index, as: .owner, session: session))
        return Int(try reader.number(UInt32.self))
    }
}

extension PublicArea {
    fileprivate init(verifying signer: PrivateKey) {
        let (x, y) = signer.publicKey.coordinates
        self.init(.p256(x: x, y: y), [.sign, .userWithAuth, .noDA])
    }
}
