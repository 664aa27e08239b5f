import KeystoreJSON
import KeystoreTPMStructures

/// What a store remembers of its TPM.
struct PinnedKeys: Equatable, Sendable {
    /// The parent of every object and the salt key of every session. Clearing the TPM changes it.
    let storageKey: PublicArea
    /// Whether another program made it. Then it may have a template that this backend cannot repeat.
    let isForeign: Bool
    /// A primary of the endorsement hierarchy, which outlives a clear and so tells that from another chip. Nil if the
    /// hierarchy was closed to us.
    let endorsementKey: PublicArea?
}

/// The record of a store's binding.
struct BindingRecord: JSONObject, JSONEncodable {
    let pinned: PinnedKeys
    let sealedDeviceKey: Blob

    init(pinned: PinnedKeys, sealedDeviceKey: Blob) {
        self.pinned = pinned
        self.sealedDeviceKey = sealedDeviceKey
    }

    init(from fields: inout Fields) throws(JSONError) {
        let storageKey: Bytes = try fields.required("storageKey")
        let isForeign: Bool = try fields.required("foreign")
        let endorsementKey: Bytes? = try fields.optional("endorsementKey")
        let deviceKey: Bytes = try fields.required("deviceKey")
        do {
            pinned = try PinnedKeys(
                storageKey: PublicArea(decoding: storageKey.array), isForeign: isForeign,
                endorsementKey: endorsementKey.map { try PublicArea(decoding: $0.array) })
            sealedDeviceKey = try Blob(decoding: deviceKey.array)
        } catch {
            throw .expected("TPM structures")
        }
    }

    var json: JSON {
        JSON([
            "storageKey": Bytes(pinned.storageKey.encoded), "foreign": pinned.isForeign,
            "endorsementKey": pinned.endorsementKey.map { Bytes($0.encoded) },
            "deviceKey": Bytes(sealedDeviceKey.encoded),
        ])
    }
}
