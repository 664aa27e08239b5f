import CPKCS11
import KeystoreAPI
import KeystorePOSIX
import SecretMemory

// OAEP takes its input in one part. An operation outlives a question for the size and a buffer that is too small, and
// nothing else.

@c(C_EncryptInit)
public func encryptInit(_ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ key: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        try require(session.encrypting == nil, else: CKR_OPERATION_ACTIVE)
        let mechanism = try required(mechanism).pointee
        let (key, kind) = try library.publicKey(key, to: CKA_ENCRYPT)
        session.encrypting = (try Encryption(mechanism, with: kind), key)
    }
}

@c(C_Encrypt)
public func encrypt(
    _ handle: CK_SESSION_HANDLE, _ data: BytePointer?, _ count: CK_ULONG, _ ciphertext: BytePointer?,
    _ size: NumberPointer?
) -> CK_RV {
    inSession(handle) { _, session in
        let (scheme, key) = try required(session.encrypting, else: CKR_OPERATION_NOT_INITIALIZED)
        if size == nil { session.encrypting = nil }
        guard let room = try HostMemory.room(for: scheme.size, at: ciphertext, size) else { return }
        session.encrypting = nil
        _ = room.initialize(fromContentsOf: try scheme.encrypt(HostMemory.bytes(data, count), to: key))
    }
}

@c(C_DecryptInit)
public func decryptInit(_ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ key: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        try require(session.decrypting == nil, else: CKR_OPERATION_ACTIVE)
        let mechanism = try required(mechanism).pointee
        let entry = try library.token.privateKey(key)
        session.decrypting = try Decryption(
            Encryption(mechanism, with: entry.traits.kind), session.begin(.decrypt, with: entry))
    }
}

/// A question for the size gets the most that it can be, and does not use the key.
@c(C_Decrypt)
public func decrypt(
    _ handle: CK_SESSION_HANDLE, _ ciphertext: BytePointer?, _ count: CK_ULONG, _ data: BytePointer?,
    _ size: NumberPointer?
) -> CK_RV {
    inSession(handle) { library, session in
        let decryption = try required(session.decrypting.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        let size = try required(size)
        let ciphertext = try HostMemory.bytes(ciphertext, count)
        let plaintext = try data == nil ? nil : decryption.open(ciphertext, on: library.token)
        session.decrypting = decryption
        let needed = plaintext?.count ?? decryption.scheme.longestPlaintext
        guard let room = try HostMemory.room(for: needed, at: data, size), let plaintext else { return }
        session.decrypting = nil
        plaintext.withBytes { UnsafeMutableRawBufferPointer(room).copyMemory(from: $0) }
    }
}
