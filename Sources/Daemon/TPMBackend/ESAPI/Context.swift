internal import CTSS2
import Glibc
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory

/// ESAPI's name for an object, an NV index, a session or a hierarchy. It is valid in one `Context`.
struct Resource: Equatable {
    static let owner: Resource = Resource(id: ESYS_TR_RH_OWNER)
    static let endorsement: Resource = Resource(id: ESYS_TR_RH_ENDORSEMENT)
    static let null: Resource = Resource(id: ESYS_TR_RH_NULL)
    /// In a session's place: authorise with the password in the clear. Only for the empty one.
    static let password: Resource = Resource(id: ESYS_TR_PASSWORD)
    static let absent: Resource = Resource(id: ESYS_TR_NONE)

    var id: ESYS_TR
}

/// A connection to a TPM through ESAPI, for one thread. Its extensions wrap one command each, and no C type leaves them.
final class Context {
    /// The waits before a busy TPM is asked again. For some answers ESAPI repeats each try, without waiting.
    private static let backoff: [Duration] = [5, 20, 50, 100, 200, 400, 800, 1600].map { .milliseconds($0) }

    let esys: OpaquePointer
    let transport: Transport

    /// Keeps the library's own log off standard error. Call it before any thread starts.
    static func silenceLibrary() { setenv("TSS2_LOG", "all+none", 1) }

    init(_ transport: Transport) throws(TPMError) {
        var esys: OpaquePointer?
        let result = Esys_Initialize(&esys, transport.tcti, nil)
        guard result == 0, let esys else { throw TPMError(command: TPMError.connecting, result: result) }
        self.esys = esys
        self.transport = transport
    }

    /// ESAPI keeps the last authValues and the last decrypted response, and has no call to clear them. Freeing it does.
    deinit {
        var esys: OpaquePointer? = self.esys
        Esys_Finalize(&esys)
    }

    /// Runs a command, and repeats it for a few seconds while the TPM says that it is busy.
    func run(_ command: Command, _ call: () -> UInt32) throws(TPMError) {
        transport.beginCommand()
        var outcome = TPMError(command: command.description, result: call())
        for wait in Self.backoff where outcome.isBusy && transport.mayTryAgain {
            Clocks.sleep(for: wait)
            outcome = TPMError(command: outcome.command, result: call())
        }
        guard outcome.result == 0 else { throw outcome }
    }

    /// Runs a command that allocates one result, and frees that after `read`.
    func run<Output, Result>(
        _ command: Command, _ call: (inout UnsafeMutablePointer<Output>?) -> UInt32,
        read: (inout Output) throws -> Result
    ) throws -> Result {
        var output: UnsafeMutablePointer<Output>?
        defer { Esys_Free(output) }
        try run(command) { call(&output) }
        guard let output else { throw MalformedStructure() }
        defer { explicit_bzero(output, MemoryLayout<Output>.size) }
        return try read(&output.pointee)
    }

    static func check(_ command: String, _ result: UInt32) throws(TPMError) {
        guard result == 0 else { throw TPMError(command: command, result: result) }
    }
}

/// Conversions between bytes and ESAPI's structures.
enum Marshal {
    private static let largest: Int = 8192

    /// Fills a TPM2B of plain bytes: a 16-bit size and then the buffer.
    static func fill<Sized>(_ sized: inout Sized, with bytes: some ByteSource) throws(MalformedStructure) {
        guard bytes.count <= MemoryLayout<Sized>.size - 2 else { throw MalformedStructure() }
        withUnsafeMutableBytes(of: &sized) { memory in
            memory.storeBytes(of: UInt16(bytes.count), as: UInt16.self)
            bytes.withBytes { UnsafeMutableRawBufferPointer(rebasing: memory[2...]).copyMemory(from: $0) }
        }
    }

    /// The content of a TPM2B of plain bytes.
    static func secret<Sized>(_ sized: inout Sized) -> SecretBytes {
        withUnsafeBytes(of: &sized) { SecretBytes(copying: $0.dropFirst(2).prefix(Int($0.load(as: UInt16.self)))) }
    }

    static func bytes<Sized>(_ sized: inout Sized) -> [UInt8] { secret(&sized).disclosed }

    static func encode<Structure>(
        _ structure: inout Structure,
        _ marshal: (UnsafePointer<Structure>?, UnsafeMutablePointer<UInt8>?, Int, UnsafeMutablePointer<Int>?) -> UInt32
    ) throws(MalformedStructure) -> [UInt8] {
        var buffer = [UInt8](repeating: 0, count: largest)
        var count = 0
        guard marshal(&structure, &buffer, largest, &count) == 0 else { throw MalformedStructure() }
        return Array(buffer[..<count])
    }

    static func decode<Structure>(
        _ bytes: [UInt8], into structure: inout Structure,
        _ unmarshal: (UnsafePointer<UInt8>?, Int, UnsafeMutablePointer<Int>?, UnsafeMutablePointer<Structure>?) ->
            UInt32
    ) throws(MalformedStructure) {
        var count = 0
        guard unmarshal(bytes, bytes.count, &count, &structure) == 0, count == bytes.count else {
            throw MalformedStructure()
        }
    }
}
