import CPKCS11
import KeystoreAPI

@c(C_SignInit)
public func signInit(_ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ key: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        try require(session.signing == nil, else: CKR_OPERATION_ACTIVE)
        let mechanism = try required(mechanism).pointee
        let entry = try library.token.privateKey(key)
        session.signing = try (Signing(mechanism, with: entry.traits.kind), session.begin(.sign, with: entry))
    }
}

@c(C_Sign)
public func sign(
    _ handle: CK_SESSION_HANDLE, _ data: BytePointer?, _ count: CK_ULONG, _ signature: BytePointer?,
    _ size: NumberPointer?
) -> CK_RV {
    finishSigning(handle, signature, size) { signing in
        try require(!signing.hasParts, else: CKR_OPERATION_ACTIVE)
        try signing.add(HostMemory.bytes(data, count))
    }
}

@c(C_SignUpdate)
public func signUpdate(_ handle: CK_SESSION_HANDLE, _ part: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { _, session in
        let signing = try required(session.signing.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try signing.input.add(HostMemory.bytes(part, count))
        session.signing = signing
    }
}

@c(C_SignFinal)
public func signFinal(_ handle: CK_SESSION_HANDLE, _ signature: BytePointer?, _ size: NumberPointer?) -> CK_RV {
    finishSigning(handle, signature, size) { _ in }
}

@c(C_VerifyInit)
public func verifyInit(_ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?, _ key: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        try require(session.verifying == nil, else: CKR_OPERATION_ACTIVE)
        let mechanism = try required(mechanism).pointee
        let (key, kind) = try library.publicKey(key, to: CKA_VERIFY)
        session.verifying = (try Signing(mechanism, with: kind), key)
    }
}

@c(C_Verify)
public func verify(
    _ handle: CK_SESSION_HANDLE, _ data: BytePointer?, _ count: CK_ULONG, _ signature: BytePointer?, _ size: CK_ULONG
) -> CK_RV {
    inSession(handle) { _, session in
        let (input, key) = try required(session.verifying.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try require(!input.hasParts, else: CKR_OPERATION_ACTIVE)
        try input.add(HostMemory.bytes(data, count))
        try input.verify(HostMemory.bytes(signature, size), with: key)
    }
}

@c(C_VerifyUpdate)
public func verifyUpdate(_ handle: CK_SESSION_HANDLE, _ part: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { _, session in
        let verifying = try required(session.verifying.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try verifying.input.add(HostMemory.bytes(part, count))
        session.verifying = verifying
    }
}

@c(C_VerifyFinal)
public func verifyFinal(_ handle: CK_SESSION_HANDLE, _ signature: BytePointer?, _ size: CK_ULONG) -> CK_RV {
    inSession(handle) { _, session in
        let (input, key) = try required(session.verifying.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try input.verify(HostMemory.bytes(signature, size), with: key)
    }
}

/// The operation outlives a question for the size and a buffer that is too small, and nothing else.
private func finishSigning(
    _ handle: CK_SESSION_HANDLE, _ signature: BytePointer?, _ size: NumberPointer?, _ last: (Signing) throws -> Void
) -> CK_RV {
    inSession(handle) { library, session in
        let (signing, use) = try required(session.signing, else: CKR_OPERATION_NOT_INITIALIZED)
        if size == nil { session.signing = nil }
        guard
            let room = try HostMemory.room(
                for: signing.signatureSize, at: signature, size)
        else { return }
        session.signing = nil
        try last(signing)
        let made = try library.token.sign(signing.finish(), use)
        _ = room.initialize(fromContentsOf: try signing.encode(made))
    }
}
