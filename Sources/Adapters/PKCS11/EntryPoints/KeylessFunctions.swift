import CPKCS11
import Glibc

// Digests and random numbers. None of these asks the daemon.

@c(C_DigestInit)
public func digestInit(_ handle: CK_SESSION_HANDLE, _ mechanism: CK_MECHANISM_PTR?) -> CK_RV {
    inSession(handle) { _, session in
        try require(session.digesting == nil, else: CKR_OPERATION_ACTIVE)
        session.digesting = try Digesting(required(mechanism).pointee)
    }
}

@c(C_Digest)
public func digest(
    _ handle: CK_SESSION_HANDLE, _ data: BytePointer?, _ count: CK_ULONG, _ digest: BytePointer?, _ size: NumberPointer?
) -> CK_RV {
    finishDigesting(handle, .whole, digest, size) { try $0.add(HostMemory.bytes(data, count)) }
}

@c(C_DigestUpdate)
public func digestUpdate(_ handle: CK_SESSION_HANDLE, _ part: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { _, session in
        let digesting = try required(session.digesting.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try digesting.proceed(.inParts)
        try digesting.add(HostMemory.bytes(part, count))
        session.digesting = digesting
    }
}

@c(C_DigestFinal)
public func digestFinal(_ handle: CK_SESSION_HANDLE, _ digest: BytePointer?, _ size: NumberPointer?) -> CK_RV {
    finishDigesting(handle, .inParts, digest, size) { _ in }
}

@c(C_SeedRandom)
public func seedRandom(_ handle: CK_SESSION_HANDLE, _ seed: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { _, _ in
        _ = try HostMemory.bytes(seed, count)
        throw Failure(CKR_RANDOM_SEED_NOT_SUPPORTED)
    }
}

/// From the kernel, since the host may have made this token libcrypto's own source.
@c(C_GenerateRandom)
public func generateRandom(_ handle: CK_SESSION_HANDLE, _ result: BytePointer?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { _, _ in
        let room = try HostMemory.array(result, count)
        guard let start = room.baseAddress else { return }
        let mostAtOnce = 256
        for offset in stride(from: 0, to: room.count, by: mostAtOnce) {
            try require(
                getentropy(start + offset, min(mostAtOnce, room.count - offset)) == 0, else: CKR_FUNCTION_FAILED)
        }
    }
}

/// The operation outlives a question for the size and a buffer that is too small, and nothing else.
private func finishDigesting(
    _ handle: CK_SESSION_HANDLE, _ way: Digesting.Way, _ digest: BytePointer?, _ size: NumberPointer?,
    _ last: (Digesting) throws -> Void
) -> CK_RV {
    inSession(handle) { _, session in
        let digesting = try required(session.digesting.take(), else: CKR_OPERATION_NOT_INITIALIZED)
        try digesting.proceed(way)
        if size != nil { session.digesting = digesting }
        guard let room = try HostMemory.room(for: digesting.size, at: digest, size)
        else { return }
        session.digesting = nil
        try last(digesting)
        _ = room.initialize(fromContentsOf: try digesting.finish())
    }
}
