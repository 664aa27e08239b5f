import CPKCS11
import Glibc
import KeystorePOSIX
import KeystoreText

/// A session with the first initialised token of a PKCS#11 module.
final class Token {
    /// The harness gives it to the peers' throwaway tokens.
    private static let pin: [UInt8] = Array("benchmark".utf8)

    let functions: CK_FUNCTION_LIST
    private(set) var session: CK_SESSION_HANDLE = 0

    init(module path: String, isShared: Bool = false) throws {
        typealias Entry = @convention(c) (UnsafeMutablePointer<UnsafeMutablePointer<CK_FUNCTION_LIST>?>) -> CK_RV
        var list: UnsafeMutablePointer<CK_FUNCTION_LIST>?
        guard let symbol = dlopen(path, RTLD_NOW).flatMap({ dlsym($0, "C_GetFunctionList") }),
            unsafeBitCast(symbol, to: Entry.self)(&list) == 0, let list: UnsafeMutablePointer<CK_FUNCTION_LIST>
        else { throw Trouble("\(path) is no PKCS#11 module") }
        functions = list.pointee
        var options = CK_C_INITIALIZE_ARGS()
        options.flags = CKF_OS_LOCKING_OK
        // SoftHSM2 takes no locks unless it is asked to.
        let started = isShared ? functions.C_Initialize(&options) : functions.C_Initialize(nil)
        if started != CKR_CRYPTOKI_ALREADY_INITIALIZED { try check(started) }
        var (slots, count): ([CK_SLOT_ID], CK_ULONG) = (Array(repeating: 0, count: 16), 16)
        try check(functions.C_GetSlotList(1, &slots, &count))
        for slot in slots.prefix(Int(count)) {
            var info = CK_TOKEN_INFO()
            try check(functions.C_GetTokenInfo(slot, &info))
            guard info.flags & CKF_TOKEN_INITIALIZED != 0 else { continue }
            try check(functions.C_OpenSession(slot, CKF_SERIAL_SESSION | CKF_RW_SESSION, nil, nil, &session))
            guard info.flags & CKF_LOGIN_REQUIRED != 0 else { return }
            var pin = Self.pin
            let result = functions.C_Login(session, CKU_USER, &pin, CK_ULONG(Self.pin.count))
            if result != CKR_USER_ALREADY_LOGGED_IN { try check(result) }
            return
        }
        throw Trouble("\(path) has no token")
    }

    deinit { _ = functions.C_Finalize(nil) }

    func find(_ kind: CK_OBJECT_CLASS, label: String) throws -> CK_OBJECT_HANDLE {
        let template = Template([
            CKA_CLASS: withUnsafeBytes(of: kind, Array.init), CKA_LABEL: Array(label.utf8),
        ])
        var (object, count): (CK_OBJECT_HANDLE, CK_ULONG) = (0, 0)
        try check(template.lend { functions.C_FindObjectsInit(session, $0, $1) })
        try check(functions.C_FindObjects(session, &object, 1, &count))
        try check(functions.C_FindObjectsFinal(session))
        guard count == 1 else { throw Trouble("the token has no key \(label)") }
        return object
    }
}

struct ModuleSigning: Work, @unchecked Sendable {
    let point: [UInt8]?
    private let token: Token
    private let key: CK_OBJECT_HANDLE

    init(_ token: Token, label: String) throws {
        self.token = token
        key = try token.find(CKO_PRIVATE_KEY, label: label)
        let (half, asked) = (
            try token.find(CKO_PUBLIC_KEY, label: label), Template([CKA_EC_POINT: Array(repeating: 0, count: 67)])
        )
        try check(asked.lend { token.functions.C_GetAttributeValue(token.session, half, $0, $1) })
        point = asked.firstValue.suffix(65)
    }

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        var mechanism = CK_MECHANISM(mechanism: CKM_ECDSA, pParameter: nil, ulParameterLen: 0)
        var (digest, signature, length): ([UInt8], [UInt8], CK_ULONG) = (input, Array(repeating: 0, count: 64), 64)
        try check(token.functions.C_SignInit(token.session, &mechanism, key))
        try check(token.functions.C_Sign(token.session, &digest, CK_ULONG(input.count), &signature, &length))
        return signature
    }
}

/// Eight threads, each with a session of its own.
struct ThreadSigning: Load {
    private let signers: [ModuleSigning]

    init(module path: String, label: String) throws {
        signers = try (0..<8).map { _ in try ModuleSigning(Token(module: path, isShared: true), label: label) }
    }

    var point: [UInt8]? { signers[0].point }

    func run(until end: Duration) throws -> [Tally] {
        var idle = signers
        return try gather(signers.count) { finish in
            let signer = idle.removeLast()
            try Threads.spawn { finish(Result { try signer.run(until: end)[0] }) }
        }
    }
}

struct ModuleCreation: Work {
    private static let p256: [UInt8] = [0x06, 0x08, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 0x03, 0x01, 0x07]

    let point: [UInt8]? = nil
    let token: Token

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        var mechanism = CK_MECHANISM(mechanism: CKM_EC_KEY_PAIR_GEN, pParameter: nil, ulParameterLen: 0)
        var (half, key): (CK_OBJECT_HANDLE, CK_OBJECT_HANDLE) = (0, 0)
        let label = Array(Array(input.suffix(16)).hex.utf8)
        try check(
            Template([CKA_TOKEN: [1], CKA_LABEL: label, CKA_EC_PARAMS: Self.p256]).lend { open, openCount in
                Template([CKA_TOKEN: [1], CKA_LABEL: label, CKA_SIGN: [1]]).lend {
                    token.functions.C_GenerateKeyPair(token.session, &mechanism, open, openCount, $0, $1, &half, &key)
                }
            })
        return []
    }
}

private final class Template {
    private var attributes: [CK_ATTRIBUTE]

    init(_ values: KeyValuePairs<CK_ATTRIBUTE_TYPE, [UInt8]>) {
        attributes = values.map { type, bytes in
            let copy: UnsafeMutableRawPointer = .allocate(byteCount: bytes.count, alignment: 8)
            copy.copyMemory(from: bytes, byteCount: bytes.count)
            return CK_ATTRIBUTE(type: type, pValue: copy, ulValueLen: CK_ULONG(bytes.count))
        }
    }

    deinit { for attribute in attributes { attribute.pValue.deallocate() } }

    var firstValue: [UInt8] {
        Array(UnsafeRawBufferPointer(start: attributes[0].pValue, count: Int(attributes[0].ulValueLen)))
    }

    func lend(_ body: (UnsafeMutablePointer<CK_ATTRIBUTE>?, CK_ULONG) -> CK_RV) -> CK_RV {
        attributes.withUnsafeMutableBufferPointer { body($0.baseAddress, CK_ULONG($0.count)) }
    }
}

private func check(_ result: CK_RV) throws {
    guard result == 0 else { throw Trouble("a PKCS#11 call gave 0x\(String(result, radix: 16))") }
}
