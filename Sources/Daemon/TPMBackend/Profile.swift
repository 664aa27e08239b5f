import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import TPMStructures

/// What a chip is and has.
struct Profile: Sendable {
    let identity: Status.TPM
    let types: Set<KeyType>

    init(of context: Context) throws {
        let maker = try context.property(.manufacturer).bigEndianBytes.filter { (0x21...0x7E).contains($0) }
        let firmware = try [.firmwareHigh, .firmwareLow].map(context.property).flatMap {
            [$0 >> 16, $0 & 0xFFFF]
        }
        identity = Status.TPM(
            manufacturer: String(decoding: maker, as: UTF8.self),
            firmware: firmware.map(String.init).joined(separator: "."))
        let present = try context.algorithms()
        let curves = try present.contains(.ecdsa) ? context.curves() : []
        types = try Set(KeyType.allCases).filter { type in
            switch type {
            case .p256: curves.contains(PublicArea.curveP256)
            case .p384: curves.contains(PublicArea.curveP384) && present.contains(.sha384)
            case .rsa2048: try present.contains(.rsa) && context.hasRSA(bits: 2048)
            case .rsa3072: try present.contains(.rsa) && context.hasRSA(bits: 3072)
            case .aes256, .hmacSha256: present.contains(.hmac)
            case .ed25519: false
            }
        }
    }
}
