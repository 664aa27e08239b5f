internal import CTSS2

/// A command that the TPM, or the way to it, failed.
struct TPMError: Error, CustomStringConvertible {
    /// TPM_RC, without the number of the handle, session or parameter that it blames.
    struct Code: Equatable {
        static let pcrChanged: Code = Code(value: 0x128)
        static let authUnavailable: Code = Code(value: 0x12F)
        static let nvSpace: Code = Code(value: 0x14B)
        static let nvDefined: Code = Code(value: 0x14C)
        static let attributes: Code = Code(value: 0x082)
        static let policyFail: Code = Code(value: 0x09D)
        static let failure: Code = Code(value: 0x101)
        static let authFail: Code = Code(value: 0x08E)
        static let handle: Code = Code(value: 0x08B)
        static let badAuth: Code = Code(value: 0x0A2)
        static let yielded: Code = Code(value: 0x908)
        static let testing: Code = Code(value: 0x90A)
        static let nvRate: Code = Code(value: 0x920)
        static let retry: Code = Code(value: 0x922)
        static let nvUnavailable: Code = Code(value: 0x923)

        let value: UInt32
    }

    /// A handle holds another object than the one that was put there.
    static let staleHandle: TPMError = TPMError(command: "ReadPublic", result: Code.handle.value)

    let command: String
    let result: UInt32

    /// Nil if the failure is the library's or the connection's. A resource manager's own layer (12) speaks for the TPM.
    var code: Code? {
        let layer = result >> 16 & 0xFF
        guard layer == 0 || layer == 12 else { return nil }
        return Code(value: result & 0x80 == 0 ? result & 0xFFF : result & 0xBF)
    }

    /// The TPM did not run the command, and asks for it again later.
    var isBusy: Bool { [.retry, .yielded, .testing, .nvRate, .nvUnavailable].contains(code) }

    var isWrongAuthorization: Bool { code == .badAuth || code == .authFail }

    /// The TPM says no, and not merely "not now": the code is no warning.
    var isRefusal: Bool { code.map { $0.value & 0x900 != 0x900 } ?? false }

    /// The TPM objects to data that it was given, not to a handle or a session.
    var blamesParameter: Bool { code != nil && result & 0xC0 == 0xC0 }

    /// The failure is in the TCTI's layer (10).
    var isUnreachable: Bool { result >> 16 & 0xFF == 10 }

    var description: String {
        "\(command): \(Tss2_RC_Decode(result).map { String(cString: $0) } ?? ""), 0x\(String(result, radix: 16))"
    }
}
