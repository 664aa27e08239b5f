import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// The PIN secret at rest: its inner layer, sealed by a keystore key that seals nothing else.
struct PINBlob {
    private static let version: Int = 1

    let alias: KeyAlias
    let layer: InnerLayer
    let sealed: [UInt8]

    /// The seal covers the layer's parameters, so that damage to them reads as damage and never as a wrong PIN.
    static func context(of layer: InnerLayer, for key: KeyID) -> [UInt8] {
        let costs = "\(layer.costs.memoryKiB) \(layer.costs.passes) \(layer.costs.lanes)"
        return Array("devicebind/pin/v\(version) \(key) \(layer.salt.hex) \(layer.iv.hex) \(costs)".utf8)
    }
}

extension PINBlob: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        func cost(_ name: String) throws(JSONError) -> UInt32 {
            guard let cost = UInt32(exactly: try fields.required(name, as: Int.self)) else {
                throw .field(path: name, problem: "is out of range")
            }
            return cost
        }
        try fields.requireVersion(Self.version)
        alias = try fields.required("alias")
        layer = try InnerLayer(
            salt: fields.required("salt", as: Bytes.self).array, iv: fields.required("iv", as: Bytes.self).array,
            costs: Argon2id(memoryKiB: cost("memoryKiB"), passes: cost("passes"), lanes: cost("lanes")))
        sealed = try fields.optional("sealed", as: Bytes.self)?.array ?? []
    }

    var json: JSON {
        JSON([
            "version": Self.version, "alias": alias, "salt": Bytes(layer.salt), "iv": Bytes(layer.iv),
            "memoryKiB": Int(layer.costs.memoryKiB), "passes": Int(layer.costs.passes),
            "lanes": Int(layer.costs.lanes), "sealed": Bytes(sealed),
        ])
    }
}
