import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystoreTPMStructures

/// What a chip is and has, and so what may be asked of it. Each obstacle is a clause that follows "since".
struct Profile: Sendable {
    let firmware: Firmware
    /// Of the specification, times 100.
    let revision: UInt32
    let commands: Set<Command>
    /// Those whose algorithms it has.
    let types: Set<KeyType>

    /// The template of a new store's primary.
    var storageKey: PublicArea { types.contains(.p256) ? .eccStorageKey : .rsaStorageKey }

    /// Why a new key does not go into the chip. Keys that are there already are used as far as it can.
    func obstacle(to key: KeyTemplate) -> String? {
        if let leak = firmware.leak(of: key.type) { return "this TPM's firmware \(leak)" }
        let usual: [Command] =
            switch key.type {
            case .p256, .p384: [key.operations.contains(.sign) ? .sign : .ecdhZGen]
            case .rsa2048, .rsa3072, .rsa4096: [.rsaDecrypt]
            case .aes256, .hmacSha256: [.hmac, .hmacStart, .sequenceUpdate, .sequenceComplete]
            case .ed25519: []
            }
        let forPCRs: [Command] = key.pcrs.isEmpty ? [] : [.pcrRead, .policyPCR, .policyAuthValue, .policyRestart]
        guard types.contains(key.type) else {
            let isUnknown = [.rsa3072, .rsa4096].contains(key.type) && !commands.contains(.testParms)
            return isUnknown ? lack(of: [.testParms]) : "this TPM lacks that algorithm"
        }
        return lack(of: usual + forPCRs + (key.isImported ? [.import] : []))
    }

    var obstacleToOpeningGuards: String? {
        firmware.guardRisk == .failureMode
            ? "this TPM's firmware stops working on PolicySecret" : lack(of: [.nvReadPublic, .policySecret])
    }

    var obstacleToMakingGuards: String? {
        if let obstacle = obstacleToOpeningGuards { return obstacle }
        if firmware.guardRisk == .hang { return "this TPM's firmware can hang on an NV index" }
        guard types.contains(.p256) else { return "this TPM lacks P-256" }
        return lack(of: [.nvDefineSpace, .nvUndefineSpace, .nvWrite, .loadExternal, .policySigned])
    }

    /// Nil if the chip has them all.
    func lack(of needed: [Command]) -> String? {
        let missing = needed.filter { !commands.contains($0) }
        return missing.isEmpty ? nil : "this TPM lacks \(missing.map(\.description).joined(separator: ", "))"
    }
}

extension Profile {
    init(of context: Context) throws {
        let maker = try context.property(.manufacturer).bigEndianBytes.filter { (0x21...0x7E).contains($0) }
        firmware = Firmware(
            manufacturer: String(decoding: maker, as: UTF8.self),
            version: try [.firmwareHigh, .firmwareLow].map(context.property).flatMap { [$0 >> 16, $0 & 0xFFFF] })
        revision = try context.property(.revision)
        commands = try context.commands()
        let present = try context.algorithms()
        let curves = try present.contains(.ecdsa) ? context.curves() : []
        let canTest = commands.contains(.testParms)
        // A chip that cannot be asked is taken to have the one size that every PC's has.
        func hasRSA(bits: UInt16) throws -> Bool {
            try present.contains(.rsa) && (canTest ? context.hasRSA(bits: bits) : bits == 2048)
        }
        types = try Set(KeyType.allCases).filter { type in
            switch type {
            case .p256: curves.contains(PublicArea.curveP256)
            case .p384: curves.contains(PublicArea.curveP384) && present.contains(.sha384)
            case .rsa2048: try hasRSA(bits: 2048)
            case .rsa3072: try hasRSA(bits: 3072)
            case .rsa4096: try hasRSA(bits: 4096)
            case .aes256, .hmacSha256: present.contains(.hmac)
            case .ed25519: false
            }
        }
    }
}
