internal import CTSS2

/// A command that the TPM, or the way to it, failed.
struct TPMError: Error, CustomStringConvertible {
    /// TPM_RC, without the number of the handle, session or parameter that it blames.
    struct Code: Equatable {
        static let commandCode: Code = Code(value: 0x143)
        static let pcrChanged: Code = Code(value: 0x128)
        static let authUnavailable: Code = Code(value: 0x12F)
        static let nvSpace: Code = Code(value: 0x14B)
        static let nvDefined: Code = Code(value: 0x14C)
        static let attributes: Code = Code(value: 0x082)
        static let scheme: Code = Code(value: 0x092)
        static let hash: Code = Code(value: 0x083)
        static let value: Code = Code(value: 0x084)
        static let size: Code = Code(value: 0x095)
        static let policyFail: Code = Code(value: 0x09D)
        static let failure: Code = Code(value: 0x101)
        static let authFail: Code = Code(value: 0x08E)
        static let handle: Code = Code(value: 0x08B)
        static let badAuth: Code = Code(value: 0x0A2)
        static let contextGap: Code = Code(value: 0x901)
        static let objectMemory: Code = Code(value: 0x902)
        static let sessionMemory: Code = Code(value: 0x903)
        static let sessionHandles: Code = Code(value: 0x905)
        static let yielded: Code = Code(value: 0x908)
        static let testing: Code = Code(value: 0x90A)
        static let nvRate: Code = Code(value: 0x920)
        static let retry: Code = Code(value: 0x922)
        static let nvUnavailable: Code = Code(value: 0x923)

        let value: UInt32
    }

    /// A handle holds another object than the one that was put there.
    static let staleHandle: TPMError = TPMError(command: "ReadPublic", result: Code.handle.value)
    /// In a command's place.
    static let connecting: String = "Connect"
    /// TSS2_TCTI_RC_IO_ERROR. The kernel's failed swaps, full tables and timeouts all come as this.
    static let noAnswer: UInt32 = 0xA000A

    let command: String
    let result: UInt32

    /// Nil if the failure is the library's or the connection's. A resource manager speaks for the TPM in layer 12, and the
    /// kernel's in layer 11, where the codes below 0x80 are the library's.
    var code: Code? {
        guard layer == 0 || layer == 12 || (layer == 11 && result & 0xFF80 != 0) else { return nil }
        return Code(value: result & 0x80 == 0 ? result & 0xFFF : result & 0xBF)
    }

    /// The TPM did not run the command, and asks for it again later.
    var isBusy: Bool { [.retry, .yielded, .testing, .nvRate, .nvUnavailable].contains(code) }

    var isWrongAuthorization: Bool { code == .badAuth || code == .authFail }

    /// The TPM says no, and not merely "not now": the code is no warning.
    var isRefusal: Bool { code.map { $0.value & 0x900 != 0x900 } ?? false }

    /// The TPM objects to data that it was given, not to a handle or a session.
    var blamesParameter: Bool { code != nil && result & 0xC0 == 0xC0 }

    /// The TPM does not do what was asked, in that way, and is otherwise sound.
    var isObjection: Bool { blamesParameter || [.commandCode, .attributes, .scheme, .hash].contains(code) }

    /// Of RSA_Decrypt, for wrong padding.
    var blamesCiphertext: Bool { code == .value || code == .size }

    var isUnreachable: Bool { command == Self.connecting }

    /// The connection is open and gave no answer, or the TPM has no room. Other programs can cause both.
    var isCrowdedOut: Bool {
        layer == 10 || [.contextGap, .objectMemory, .sessionMemory, .sessionHandles].contains(code)
    }

    func comes(from commands: Command...) -> Bool { commands.contains { $0.description == command } }

    private var layer: UInt32 { result >> 16 & 0xFF }

    var description: String {
        "\(command): \(Tss2_RC_Decode(result).map { String(cString: $0) } ?? ""), 0x\(String(result, radix: 16))"
    }
}
