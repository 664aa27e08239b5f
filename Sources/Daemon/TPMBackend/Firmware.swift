import KeystoreCore

/// A TPM's maker and firmware, and the faults that are known of them. docs/tpm.md has the sources.
struct Firmware: Sendable {
    /// Why no guard is tried.
    enum GuardRisk {
        /// On PolicySecret through a session, which every guess is.
        case failureMode
        /// On some NV indices.
        case hang
    }

    /// By major version, the minor ones of ST33 that ST names for TPM-FAIL.
    private static let leakingST33: [UInt32: Set<UInt32>] = [
        71: [0, 4, 12], 73: [0, 4, 5, 8, 9], 74: [0, 4, 5, 8, 9, 16],
    ]

    let manufacturer: String
    /// Four numbers.
    let version: [UInt32]

    /// How the firmware gives away keys of this type, if it does.
    func leak(of type: KeyType) -> String? {
        switch type {
        case .p256, .p384: leaksECDSAKeys ? "leaks ECDSA keys as it signs (TPM-FAIL)" : nil
        case .rsa2048, .rsa3072, .rsa4096: makesFactorableKeys ? "makes RSA keys that can be factored (ROCA)" : nil
        case .ed25519, .aes256, .hmacSha256: nil
        }
    }

    var versionText: String { version.map(String.init).joined(separator: ".") }

    var guardRisk: GuardRisk? {
        switch (manufacturer, major, minor) {
        case ("IFX", 7, 40): .failureMode
        case ("STM", 73, 4), ("STM", 73, 20): .hang
        default: nil
        }
    }

    private var major: UInt32 { version.first ?? 0 }
    private var minor: UInt32 { version.dropFirst().first ?? 0 }

    private var makesFactorableKeys: Bool { manufacturer == "IFX" && (major == 5 || major == 7) && minor < 62 }

    private var leaksECDSAKeys: Bool {
        switch manufacturer {
        case "STM": Self.leakingST33[major]?.contains(minor) ?? false
        // Intel's advisory names versions that the TPM does not report. Every one below 500 that was measured leaks.
        case "INTC": major < 500
        default: false
        }
    }
}
